//! Putting someone else's text into HTML so that it stays text.

/// For an element's content or a quoted attribute.
pub fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(text.to_owned(), |text, (special, entity)| text.replace(*special, entity))
}

/// JSON that can stand inside a `<script>` element, since nothing in it can open or close a tag.
pub fn script_json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string(value)?.replace('<', "\\u003c"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text() {
        let markup = "</script><a b='&amp;\">";
        assert_eq!(escape(markup), "&lt;/script&gt;&lt;a b=&#39;&amp;amp;&quot;&gt;");
        let json = script_json(&markup).unwrap();
        assert!(!json.contains('<'));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), markup);
    }
}
