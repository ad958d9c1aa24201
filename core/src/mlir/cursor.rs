//! MLIR's tokens. They depend on context (`4x8xf32`), so the parser pulls them one at a time.

use crate::diagnostic::{Error, Result};
use std::borrow::Cow;

#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    /// Ends where the current module does.
    pub text: &'t [u8],
    /// Always at the start of a token, or at the end.
    pub at: usize,
    /// The end of the token before.
    pub last_end: usize,
}

pub fn is_word_start(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_'
}

pub fn is_word_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.');
            byte += 1;
        }
        table
    };
    TABLE[byte as usize]
}

pub fn closer(open: u8) -> u8 {
    match open {
        b'(' => b')',
        b'[' => b']',
        b'{' => b'}',
        _ => b'>',
    }
}

/// Checking for UTF-8 is several times faster than repairing it.
pub fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t [u8], at: usize) -> Self {
        let mut cursor = Self { text, at, last_end: at };
        cursor.jump(at);
        cursor
    }

    /// Ends a token at `end`, and moves past any space and comments.
    #[inline]
    pub fn jump(&mut self, end: usize) {
        self.last_end = end;
        self.at = end;
        loop {
            match self.peek() {
                b' ' | b'\n' | b'\t' | b'\r' => self.at += 1,
                b'/' if self.byte(1) == b'/' => self.at = self.line_end(),
                // A no-break space, as in text copied from a web page.
                0xC2 if self.byte(1) == 0xA0 => self.at += 2,
                _ => return,
            }
        }
    }

    pub fn line_end(&self) -> usize {
        memchr::memchr2(b'\n', b'\r', self.rest()).map_or(self.text.len(), |len| self.at + len)
    }

    pub fn rest(&self) -> &'t [u8] {
        &self.text[self.at..]
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.text.len()
    }

    /// 0 at the end.
    #[inline]
    pub fn peek(&self) -> u8 {
        self.byte(0)
    }

    #[inline]
    pub fn byte(&self, ahead: usize) -> u8 {
        self.text.get(self.at + ahead).copied().unwrap_or(0)
    }

    /// The next token touches the last one.
    pub fn is_attached(&self) -> bool {
        self.at == self.last_end
    }

    pub fn is_at_line_start(&self) -> bool {
        self.text[self.last_end..self.at].iter().any(|byte| matches!(byte, b'\n' | b'\r'))
    }

    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token.as_bytes());
        if found {
            self.jump(self.at + token.len());
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected_token(token)) }
    }

    #[cold]
    fn expected_token(&self, token: &str) -> Error {
        self.expected(&format!("`{token}`"))
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        if self.is_done() {
            return Error::new(format!("expected {what}, but the text ends")).at(self.last_end);
        }
        // What is missing belongs at the end of the line before.
        if self.is_at_line_start() && (self.peek() == b'}' || self.starts_op()) {
            return Error::new(format!("expected {what} before the end of the line"))
                .at(self.last_end);
        }
        if self.rest().starts_with(b"\x1b[") {
            return Error::new(format!("expected {what}, found a terminal colour code"))
                .at(self.at);
        }
        let word = 1 + self.span_from(1, is_word_byte)
            * usize::from(is_word_byte(self.peek()) || self.peek() == b'%');
        let found = String::from_utf8_lossy(&self.rest()[..self.rest().len().min(32)]);
        let found: String = found
            .chars()
            .take(word)
            .flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] })
            .collect();
        Error::new(format!("expected {what}, found `{found}`")).at(self.at)
    }

    #[inline]
    fn span_from(&self, start: usize, accept: impl Fn(u8) -> bool) -> usize {
        self.rest()
            .get(start..)
            .unwrap_or_default()
            .iter()
            .take_while(|&&byte| accept(byte))
            .count()
    }

    /// The next `len` bytes, which the caller has seen to be ASCII.
    #[inline]
    fn take(&mut self, len: usize) -> &'t str {
        let token = std::str::from_utf8(&self.rest()[..len]).unwrap_or_default();
        self.jump(self.at + len);
        token
    }

    /// A bare identifier such as `tfl.add`, or "".
    pub fn word(&mut self) -> &'t str {
        if is_word_start(self.peek()) { self.take(self.span_from(0, is_word_byte)) } else { "" }
    }

    pub fn peek_word(&self) -> &'t str {
        { *self }.word()
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        !is_word_byte(self.byte(word.len())) && self.eat(word)
    }

    /// A name with its sigil, such as `%0`, `^bb1` or `#loc`.
    pub fn sigil_name(&mut self) -> Result<&'t str> {
        let mut len = self.span_from(1, |byte| is_word_byte(byte) || byte == b'-');
        if self.byte(len) == b'-' && self.byte(len + 1) == b'>' {
            len -= 1;
        }
        if len == 0 {
            return Err(
                Error::new(format!("expected a name after `{}`", self.peek() as char)).at(self.at)
            );
        }
        Ok(self.take(1 + len))
    }

    /// The text of a number, or "".
    pub fn number(&mut self) -> &'t str {
        let digits = |start| start + self.span_from(start, |byte| byte.is_ascii_digit());
        let sign = usize::from(self.peek() == b'-');
        let mut end = digits(sign);
        if end == sign {
            return "";
        }
        if self.rest()[sign..].starts_with(b"0x") && self.byte(end + 1).is_ascii_hexdigit() {
            return self.take(end + 1 + self.span_from(end + 1, |byte| byte.is_ascii_hexdigit()));
        }
        if self.byte(end) == b'.' {
            end = digits(end + 1);
        }
        let exponent = end + 1 + usize::from(matches!(self.byte(end + 1), b'+' | b'-'));
        if matches!(self.byte(end), b'e' | b'E') && self.byte(exponent).is_ascii_digit() {
            end = digits(exponent);
        }
        self.take(end)
    }

    /// Decimal digits only, as in the shape `0x4xf32`.
    pub fn dimension(&mut self) -> Result<i64> {
        let start = *self;
        self.take(self.span_from(0, |byte| byte.is_ascii_digit()))
            .parse()
            .map_err(|_| start.expected("a size below 2^63"))
    }

    pub fn integer<T: std::str::FromStr>(&mut self) -> Result<T> {
        let start = *self;
        self.number().parse().map_err(|_| start.expected("an integer in range"))
    }

    pub fn float(&mut self) -> Result<f64> {
        let (start, number) = (*self, self.number());
        match number.strip_prefix("0x") {
            Some(bits) => u64::from_str_radix(bits, 16).ok().map(f64::from_bits),
            None => number.parse().ok(),
        }
        .ok_or_else(|| start.expected("a number"))
    }

    /// The offset after the closing quote of the string that starts at `start`.
    pub fn string_end(&self, start: usize) -> Result<usize> {
        let mut at = start + 1;
        while let Some(len) =
            self.text.get(at..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest))
        {
            match self.text[at + len] {
                b'"' => return Ok(at + len + 1),
                b'\\' => at += len + 2,
                _ => break,
            }
        }
        Err(Error::new("this string has no closing `\"` on its line").at(start))
    }

    pub fn string(&mut self) -> Result<Cow<'t, [u8]>> {
        if self.peek() != b'"' {
            return Err(self.expected("a string"));
        }
        let (start, end) = (self.at, self.string_end(self.at)?);
        let mut rest = &self.text[start + 1..end - 1];
        self.jump(end);
        if memchr::memchr(b'\\', rest).is_none() {
            return Ok(rest.into());
        }
        let mut bytes = Vec::with_capacity(rest.len());
        while !rest.is_empty() {
            let (byte, len) = match *rest {
                [b'\\', b'n', ..] => (Some(b'\n'), 2),
                [b'\\', b't', ..] => (Some(b'\t'), 2),
                [b'\\', byte @ (b'"' | b'\\'), ..] => (Some(byte), 2),
                [b'\\', ..] => (
                    rest.get(1..3)
                        .and_then(|digits| const_hex::decode_to_array(digits).ok())
                        .map(|[byte]| byte),
                    3,
                ),
                _ => (Some(rest[0]), 1),
            };
            bytes.push(byte.ok_or_else(|| {
                Error::new("unknown escape in a string").at(end - 1 - rest.len())
            })?);
            rest = &rest[len..];
        }
        Ok(bytes.into())
    }

    /// A word or a string.
    pub fn key(&mut self) -> Result<Cow<'t, str>> {
        match self.peek() {
            b'"' => Ok(match self.string()? {
                Cow::Borrowed(bytes) => text_of(bytes),
                Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
            }),
            byte if is_word_start(byte) => Ok(self.word().into()),
            _ => Err(self.expected("a name")),
        }
    }

    /// Moves past the bracket that starts here and all inside it.
    pub fn skip_group(&mut self) -> Result<()> {
        let mut open: Vec<u8> = Vec::new();
        let mut at = self.at;
        while let Some(&byte) = self.text.get(at) {
            match byte {
                b'"' => at = self.string_end(at)? - 1,
                // A comment, unless it is part of a URL.
                b'/' if self.text.get(at + 1) == Some(&b'/')
                    && !self.text[..at].ends_with(b":") =>
                {
                    at = Self { at, ..*self }.line_end() - 1
                }
                b'-' if self.text.get(at + 1) == Some(&b'>') => at += 1,
                // A comparison, as in an affine set.
                b'<' | b'>' if self.text.get(at + 1) == Some(&b'=') && open.len() > 1 => {}
                b'<' | b'[' | b'{' | b'(' => open.push(closer(byte)),
                b'>' | b']' | b'}' | b')' if open.pop() != Some(byte) => break,
                _ => {}
            }
            at += 1;
            if open.is_empty() {
                self.jump(at);
                return Ok(());
            }
            crate::limits::NESTING.check(open.len()).map_err(|error| error.at(at))?;
        }
        Err(Error::new(format!("this `{}` is not closed", self.peek() as char)).at(self.at))
    }

    /// The text from `start` to the end of the last token.
    pub fn since(&self, start: usize) -> Cow<'t, str> {
        text_of(&self.text[start..self.last_end])
    }
}
