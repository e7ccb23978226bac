//! Splits a question into words, and those into the tokens that time phrases are made of.

use std::ops::Range;

use super::lexicon::{self, Language, Token};

pub struct Word<'a> {
    pub text: &'a str,
    /// In lower case, without punctuation around it.
    pub key: String,
    /// Words in double quotes are only ever text.
    pub quoted: bool,
}

pub struct Placed {
    pub token: Token,
    /// The words that it was read from.
    pub words: Range<usize>,
}

pub fn split(text: &str) -> Vec<Word<'_>> {
    let mut open = false;
    let word = |text| {
        let marks = str::matches(text, ['"', '“', '”', '„', '«', '»']).count();
        let quoted = open || marks > 0;
        open ^= marks % 2 == 1;
        let key = text.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().replace('’', "'");
        Word { text, key: if key.is_empty() { text.into() } else { key }, quoted }
    };
    text.split_whitespace().map(word).collect()
}

/// "2-4pm" is "2", "-", "4" and "pm".
fn pieces(key: &str) -> Vec<&str> {
    if !key.starts_with(|c: char| c.is_ascii_digit()) || date(key).is_some() {
        return vec![key];
    }
    let kind = |c: char| (c.is_ascii_digit() || c == ':', "-–".contains(c));
    let (mut pieces, mut rest) = (Vec::new(), key);
    while let Some(first) = rest.chars().next() {
        // A point stays with what it follows: "2.30", "a.m".
        let end = rest.find(|c| c != '.' && kind(c) != kind(first)).unwrap_or(rest.len());
        pieces.push(&rest[..end]);
        rest = &rest[end..];
    }
    pieces
}

fn date(piece: &str) -> Option<Token> {
    match piece.split('-').collect::<Vec<_>>()[..] {
        [year, month, day] if year.len() == 4 => {
            Some(Token::Date(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?))
        }
        _ => None,
    }
}

fn figure(piece: &str) -> Option<Token> {
    let number = |digits: &str| digits.parse::<u16>().ok().filter(|_| !digits.starts_with('+'));
    match piece.split([':', '.']).collect::<Vec<_>>()[..] {
        [whole] => number(whole).map(|number| Token::Number(number.into())),
        [hour, minute] | [hour, minute, _] if minute.len() == 2 && piece.contains(':') => {
            Some(Token::Clock(number(hour)?, number(minute)?))
        }
        [whole, part] if number(whole).and(number(part)).is_some() => piece.parse().ok().map(Token::Number),
        _ => None,
    }
}

pub fn tokens(words: &[Word], language: &Language) -> Vec<Placed> {
    let of_word = |(index, word): (usize, &'_ Word)| {
        let pieces = if word.quoted { vec![""] } else { pieces(&word.key) };
        pieces.into_iter().map(|piece| (index, piece.to_owned())).collect::<Vec<_>>()
    };
    let (owners, pieces): (Vec<usize>, Vec<String>) = words.iter().enumerate().flat_map(of_word).unzip();
    let (mut placed, mut at) = (Vec::new(), 0);
    while at < pieces.len() {
        let (length, tokens) = lexicon::look_up(language, &pieces[at..]).unwrap_or_else(|| {
            (1, vec![date(&pieces[at]).or_else(|| figure(&pieces[at])).unwrap_or(Token::Word)])
        });
        let words = owners[at]..owners[at + length - 1] + 1;
        placed.extend(tokens.into_iter().map(|token| Placed { token, words: words.clone() }));
        at += length;
    }
    placed
}
