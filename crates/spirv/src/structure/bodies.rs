//! The parts of a source text that lie between braces, which is where statements can be.
//!
//! naga places code that it made up at line 1, column 1, and an expression that uses a constant at the constant's
//! declaration. Neither is between braces, and neither is where that code runs.

/// A line and a column in bytes, both counted from 1.
type Position = [u32; 2];

/// The positions of each outermost `{` and its `}`, in order.
pub(super) struct Bodies(Vec<Position>);

impl Bodies {
    pub fn of(text: &str) -> Self {
        // WGSL's block comments nest.
        let (mut edges, mut braces, mut comments) = (Vec::new(), 0usize, 0usize);
        for (line, number) in text.split('\n').zip(1..) {
            let (bytes, mut at) = (line.as_bytes(), 0);
            while at < bytes.len() {
                let was_inside = braces > 0;
                match bytes[at..] {
                    [b'/', b'/', ..] if comments == 0 => break,
                    [b'/', b'*', ..] => (comments, at) = (comments + 1, at + 1),
                    [b'*', b'/', ..] if comments > 0 => (comments, at) = (comments - 1, at + 1),
                    [b'{', ..] if comments == 0 => braces += 1,
                    [b'}', ..] if comments == 0 => braces = braces.saturating_sub(1),
                    _ => {}
                }
                at += 1;
                if was_inside != (braces > 0) {
                    edges.push([number, at as u32]);
                }
            }
        }
        Self(edges)
    }

    /// Without a text to go by, every position but the very first is taken to be in a body.
    pub fn contains(&self, position: Position) -> bool {
        if self.0.is_empty() {
            return position > [1, 1];
        }
        self.0.partition_point(|&edge| edge <= position) % 2 == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_in_comments_do_not_count() {
        let bodies =
            Bodies::of("struct A { a: u32 } // {\r\n/* /* } */ { */ const B = 1;\nfn f() { if (B) {}\n g(); }");
        let inside = [[1, 1], [2, 17], [3, 1], [3, 10], [4, 2], [5, 1]].map(|position| bodies.contains(position));
        assert_eq!(inside, [false, false, false, true, true, false]);
    }
}
