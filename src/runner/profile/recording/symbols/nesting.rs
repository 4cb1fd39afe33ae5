//! The namespaces, classes and functions around a C++ function, by its place in the DWARF tree.

use std::collections::HashMap;

use gimli::{AttributeValue, UnitOffset};

use super::sections::Unit;

/// The entries of one unit that can hold a function, and the functions. Empty unless it is C++.
#[derive(Default)]
pub struct Nesting {
    parents: HashMap<UnitOffset, UnitOffset>,
    /// The line and column of each lambda's class, by the entry that holds it.
    lambdas: HashMap<Option<UnitOffset>, Vec<([u64; 2], UnitOffset)>>,
}

pub enum Enclosure {
    Scope(String),
    Function(UnitOffset),
}

impl Nesting {
    pub fn of(unit: Unit) -> Self {
        let (mut nesting, mut entries) = (Self::default(), unit.entries());
        let Ok(Some(root)) = entries.next_dfs() else { return nesting };
        // The units that dwz makes have no language.
        if let Some(AttributeValue::Language(language)) = root.attr_value(gimli::DW_AT_language)
            && !language.static_string().is_some_and(|name| name.contains("C_plus_plus"))
        {
            return nesting;
        }
        let mut open: Vec<(isize, UnitOffset)> = Vec::new();
        while let Ok(Some(entry)) = entries.next_dfs() {
            while open.pop_if(|(depth, _)| *depth >= entry.depth()).is_some() {}
            let is_class = matches!(
                entry.tag(),
                gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
            );
            if !is_class
                && !matches!(entry.tag(), gimli::DW_TAG_namespace | gimli::DW_TAG_subprogram)
            {
                continue;
            }
            let parent = open.last().map(|&(_, parent)| parent);
            nesting.parents.extend(parent.map(|parent| (entry.offset(), parent)));
            if is_class && entry.attr(gimli::DW_AT_name).is_none() {
                let place = [gimli::DW_AT_decl_line, gimli::DW_AT_decl_column]
                    .map(|key| entry.attr(key).and_then(|it| it.udata_value()).unwrap_or(0));
                nesting.lambdas.entry(parent).or_default().push((place, entry.offset()));
            }
            open.push((entry.depth(), entry.offset()));
        }
        nesting.lambdas.values_mut().for_each(|lambdas| lambdas.sort_unstable());
        nesting
    }

    /// Innermost first, as far as a function, whose own name says the rest.
    pub fn around(&self, unit: Unit, mut offset: UnitOffset) -> Vec<Enclosure> {
        let mut found = Vec::new();
        while let Some(entry) = self.parents.get(&offset).and_then(|&it| unit.entry(it).ok()) {
            offset = entry.offset();
            if entry.tag() == gimli::DW_TAG_subprogram {
                found.push(Enclosure::Function(offset));
                break;
            }
            let name = entry.attr_value(gimli::DW_AT_name).and_then(|it| unit.attr_string(it).ok());
            found.push(Enclosure::Scope(match name {
                Some(name) => name.to_string_lossy().into_owned(),
                None if entry.tag() == gimli::DW_TAG_namespace => "(anonymous namespace)".into(),
                None => format!("{{lambda#{}}}", self.number_of_lambda(offset)),
            }));
        }
        found
    }

    /// Unlike its line, this survives most edits, so that profiles of two builds still match.
    fn number_of_lambda(&self, class: UnitOffset) -> usize {
        let siblings = self.lambdas.get(&self.parents.get(&class).copied());
        siblings.into_iter().flatten().take_while(|&&(_, other)| other != class).count() + 1
    }
}
