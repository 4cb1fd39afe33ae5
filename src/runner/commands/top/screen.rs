//! The live view: what it draws, and what each key does.

use ratatui::Frame;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, List, ListState, Paragraph, Wrap};

use super::NO_PROCESSES;
use super::columns::{self, Column};
use crate::runner::base::output::printable;
use crate::runner::profile::monitor::{Row, TOP_SITES, TopSite};
use crate::runner::profile::recording::callers::brief;

const KEYS: &str = "↑↓ select   ←→ sort   s rank sites by allocated, live or growth   q quit";
/// What sites can be ranked by.
type Ranking = (&'static str, fn(&TopSite) -> i64);
const RANKINGS: [Ranking; 3] = [
    ("bytes allocated so far", |site| site.allocated_bytes as i64),
    ("bytes live now", |site| site.live_bytes as i64),
    ("growth since it was first selected", |site| site.live_growth_bytes.unwrap_or(0)),
];
const PAGE: isize = 10;

pub struct Screen {
    /// Why some process is missing.
    pub problem: Option<String>,
    rows: Vec<Row>,
    /// The selection stays with its process as the rows move. None follows the first row.
    chosen_pid: Option<u32>,
    list: ListState,
    columns: Vec<Column>,
    sorted_by: Column,
    /// An index into [`RANKINGS`].
    ranking: usize,
}

impl Screen {
    pub fn new(sorted_by: Column) -> Self {
        Self {
            problem: None,
            rows: Vec::new(),
            chosen_pid: None,
            list: ListState::default(),
            columns: Column::ALL.into(),
            sorted_by,
            ranking: match sorted_by {
                Column::Live => 1,
                Column::Growth => 2,
                _ => 0,
            },
        }
    }

    pub fn show(&mut self, rows: Vec<Row>) {
        self.rows = rows;
        self.sorted_by.sort(&mut self.rows);
    }

    fn position(&self) -> usize {
        self.rows.iter().position(|row| Some(row.pid) == self.chosen_pid).unwrap_or(0)
    }

    pub fn selected(&mut self) -> Option<&mut Row> {
        let position = self.position();
        self.rows.get_mut(position)
    }

    /// Returns whether to go on.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return false,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Up | KeyCode::Char('k') => self.move_selection(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_selection(1),
            KeyCode::PageUp => self.move_selection(-PAGE),
            KeyCode::PageDown => self.move_selection(PAGE),
            KeyCode::Home => self.move_selection(isize::MIN),
            KeyCode::End => self.move_selection(isize::MAX),
            KeyCode::Left | KeyCode::Char('<') => self.move_sort(self.columns.len() - 1),
            KeyCode::Right | KeyCode::Char('>') => self.move_sort(1),
            KeyCode::Char('s') => self.ranking = (self.ranking + 1) % RANKINGS.len(),
            _ => {}
        }
        true
    }

    fn move_selection(&mut self, rows: isize) {
        let wanted = self.rows.get(self.position().saturating_add_signed(rows));
        self.chosen_pid = wanted.or(self.rows.last()).map(|row| row.pid);
    }

    fn move_sort(&mut self, columns: usize) {
        let current = self.columns.iter().position(|&column| column == self.sorted_by).unwrap_or(0);
        self.sorted_by = self.columns[(current + columns) % self.columns.len()];
        self.sorted_by.sort(&mut self.rows);
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let site_rows = (TOP_SITES as u16 + 2).min(frame.area().height * 2 / 5);
        let heights = [1, 1, 1, 0, 1, site_rows, 1].map(|height| match height {
            0 => Constraint::Fill(1),
            _ => Constraint::Length(height),
        });
        let [totals, problem, heading, processes, memory, sites, keys] =
            Layout::vertical(heights).areas(frame.area());
        frame.render_widget(KEYS.dim(), keys);
        frame.render_widget(self.problem.as_deref().unwrap_or_default().yellow(), problem);
        if self.rows.is_empty() {
            return frame
                .render_widget(Paragraph::new(NO_PROCESSES).wrap(Wrap { trim: true }), processes);
        }
        frame.render_widget(columns::totals(&self.rows).bold(), totals);
        self.columns = Column::fitting(frame.area().width);
        frame.render_widget(self.heading(), heading);
        self.list.select(Some(self.position()));
        let list = List::new(self.rows.iter().map(|row| row.line(&self.columns)))
            .highlight_style(Style::new().reversed());
        frame.render_stateful_widget(list, processes, &mut self.list);
        frame.render_widget(self.rows[self.position()].heap_memory().unwrap_or_default(), memory);
        self.draw_sites(frame, sites);
    }

    fn heading(&self) -> Line<'static> {
        let title = |column: Column| {
            let title = Span::from(column.heading()).bold();
            [if column == self.sorted_by { title.cyan().underlined() } else { title }, " ".into()]
        };
        self.columns.iter().copied().flat_map(title).collect()
    }

    fn draw_sites(&self, frame: &mut Frame, area: Rect) {
        let row = &self.rows[self.position()];
        let (ranking, figure) = RANKINGS[self.ranking];
        let title = format!("Top sites of {}, by {ranking} ", row.pid);
        let lines = match row.sites.clone() {
            None => vec!["Only a process under `mishim profile` has sites.".dim().into()],
            Some(sites) if sites.is_empty() => {
                vec!["No allocation has been sampled yet.".dim().into()]
            }
            Some(mut sites) => {
                sites.sort_by_key(|site| std::cmp::Reverse(figure(site)));
                let heading = TopSite::HEADING;
                std::iter::once(heading.bold().into()).chain(sites.iter().map(site_line)).collect()
            }
        };
        frame.render_widget(
            Paragraph::new(lines).block(Block::new().borders(Borders::TOP).title(title)),
            area,
        );
    }
}

fn site_line(site: &TopSite) -> Line<'static> {
    let callers =
        site.callers.iter().map(|caller| format!(" ← {}", printable(&brief(caller))).dim());
    std::iter::once(site.line().into()).chain(callers).collect()
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::*;

    fn rows(rates: &[(u32, u64)]) -> Vec<Row> {
        let row = |&(pid, rate)| Row { pid, bytes_per_second: Some(rate), ..Row::default() };
        rates.iter().map(row).collect()
    }

    #[test]
    fn the_selection_follows_its_process_until_that_ends() {
        let mut screen = Screen::new(Column::Bytes);
        screen.show(rows(&[(1, 10), (2, 30), (3, 20)]));
        screen.press(KeyCode::Down.into());
        screen.show(rows(&[(1, 10), (2, 30), (3, 0)]));
        assert_eq!(screen.selected().unwrap().pid, 3);
        screen.show(rows(&[(1, 10), (2, 30)]));
        assert_eq!(screen.selected().unwrap().pid, 2);
    }

    #[test]
    fn any_window_is_drawn_without_control_characters() {
        let mut screen = Screen::new(Column::Bytes);
        let site = TopSite { function: "\x1b[2J".into(), ..TopSite::default() };
        screen.show(vec![Row {
            command: "a\x1b[2Jb".into(),
            sites: Some(vec![site]),
            ..Row::default()
        }]);
        for (width, height) in [(0, 0), (1, 1), (20, 4), (80, 24)] {
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            terminal.draw(|frame| screen.draw(frame)).unwrap();
            let cells = &terminal.backend().buffer().content;
            let shown: String = cells.iter().map(|cell| cell.symbol()).collect();
            assert!(
                !shown.contains('\x1b') && shown.contains("a [2Jb") == (width == 80),
                "{shown}"
            );
        }
    }
}
