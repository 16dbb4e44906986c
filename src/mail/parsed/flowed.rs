//! Joins the lines that a sender wrapped as `format=flowed` (RFC 3676).

/// A line that ends in a space continues on the next. With `delete_space` (`DelSp=Yes`), that space is dropped.
pub fn unwrap(text: &str, delete_space: bool) -> String {
    let mut joined = String::with_capacity(text.len());
    // The quote marks of the paragraph that the next line continues.
    let mut open = None;
    for line in text.lines() {
        let (marks, content) = line.split_at(line.len() - line.trim_start_matches('>').len());
        let content = content.strip_prefix(' ').unwrap_or(content);
        let is_signature_mark = content == "-- ";
        if open != Some(marks) || is_signature_mark {
            joined.push('\n');
            joined.push_str(marks);
            // Without a space in front, a `>` that the sender typed would read as a quote mark.
            if !marks.is_empty() || content.starts_with('>') {
                joined.push(' ');
            }
        }
        let wrapped = content.strip_suffix(' ').filter(|_| !is_signature_mark);
        joined.push_str(wrapped.filter(|_| delete_space).unwrap_or(content));
        open = wrapped.map(|_| marks);
    }
    joined
}
