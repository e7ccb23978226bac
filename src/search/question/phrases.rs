//! Finds the time phrases among a question's tokens. Numbers and times of day also describe things ("between
//! two cars", "a street at night"), so those count only with a sign that they tell the time.

use std::ops::Range;

use super::lexicon::{Part, Token, Unit};
use super::words::Placed;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Days {
    Back(i8),
    /// With `true`, never today.
    Weekday(i8, bool),
    Weekend,
    /// Year, month and day.
    Date(Option<i16>, i8, i8),
    /// This week or month, or with `true` the one before it.
    Calendar(Unit, bool),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    pub hour: u16,
    pub minute: u16,
    /// Whether it could mean twelve hours later too.
    pub unsure: bool,
    /// Whether "am" or "pm" was said.
    pub twelve_hour: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Atom {
    Recent(f64, Unit),
    Ago(f64, Unit),
    Days(Days),
    /// With `true`, yesterday's: "last night".
    Part(Part, bool),
    Clock(Clock),
    Now,
}

#[derive(Clone, Debug)]
pub struct Phrase {
    /// The word that ties it to a side of the range, such as `Since`.
    pub link: Option<Token>,
    pub atom: Atom,
    pub tokens: Range<usize>,
    /// Whether it tells the time even on its own.
    sure: bool,
}

fn unit(token: Token) -> Option<Unit> {
    match token {
        Token::Unit(unit) => Some(unit),
        Token::Hours => Some(Unit::Hour),
        _ => None,
    }
}

fn amount(token: Token) -> Option<f64> {
    match token {
        Token::Number(number) if number > 0.0 => Some(number),
        Token::Article => Some(1.0),
        _ => None,
    }
}

fn whole(number: f64, most: u16) -> Option<u16> {
    (number.fract() == 0.0 && number <= most.into()).then_some(number as u16)
}

/// An atom at the start of some tokens, and how many it takes.
type Parsed = Option<(Atom, usize)>;

/// `rolling` says that "the" or the like came before: "in the last week", and not "last week".
fn length(tokens: &[Token], rolling: bool) -> Parsed {
    use Token::{Ago, Back, Last, This};
    let at = |index: usize| tokens.get(index).copied().unwrap_or(Token::Word);
    let measure = |number: usize, of: usize| amount(at(number)).zip(unit(at(of)));
    let calendar = |unit| matches!(unit, Unit::Week | Unit::Month);
    // Not in "walks past a second car", nor in "drove past 2 hours ago".
    let past = at(0) == Token::Past && at(1) != Token::Article && at(3) != Ago;
    Some(match (if past { Last } else { at(0) }, at(1), at(2)) {
        (Last | This, Token::Unit(unit), _) if calendar(unit) && (at(0) == This || !(rolling || past)) => {
            (Atom::Days(Days::Calendar(unit, at(0) == Last)), 2)
        }
        (Token::Unit(unit), Last, _) if calendar(unit) => (Atom::Days(Days::Calendar(unit, true)), 2),
        // "At the last second" is a figure of speech.
        (Last, next, _) if unit(next).is_some_and(|unit| unit != Unit::Second) => {
            (Atom::Recent(1.0, unit(next)?), 2)
        }
        (Last, ..) => measure(1, 2).map(|(amount, unit)| (Atom::Recent(amount, unit), 3))?,
        (_, Last, _) => measure(0, 2).map(|(amount, unit)| (Atom::Recent(amount, unit), 3))?,
        (Back, ..) => measure(1, 2).map(|(amount, unit)| (Atom::Ago(amount, unit), 3))?,
        (_, _, Ago) => measure(0, 1).map(|(amount, unit)| (Atom::Ago(amount, unit), 3))?,
        _ => return None,
    })
}

fn date(tokens: &[Token]) -> Parsed {
    use Token::{Filler, Month, Number, Ordinal};
    let (month, day, length) = match *tokens {
        [Month(month), Number(day), Ordinal, ..] => (month, day, 3),
        [Month(month), Number(day), ..] | [Number(day), Month(month), ..] => (month, day, 2),
        [Number(day), Ordinal | Filler, Month(month), ..] => (month, day, 3),
        [Number(day), Ordinal, Filler, Month(month), ..] => (month, day, 4),
        _ => return None,
    };
    let year = match tokens.get(length) {
        Some(Number(year)) if *year >= 1970.0 => whole(*year, 2200).map(u16::cast_signed),
        _ => None,
    };
    Some((Atom::Days(Days::Date(year, month, whole(day, 31)? as i8)), length + usize::from(year.is_some())))
}

fn days(tokens: &[Token]) -> Parsed {
    use Token::{Last, This, Weekday, Weekend};
    let (days, length) = match *tokens {
        [Token::DaysBack(days), ..] => (Days::Back(days), 1),
        [Last, Weekday(day), ..] | [Weekday(day), Last, ..] => (Days::Weekday(day, true), 2),
        [This, Weekday(day), ..] => (Days::Weekday(day, false), 2),
        [Weekday(day), ..] => (Days::Weekday(day, false), 1),
        [Last | This, Weekend, ..] | [Weekend, Last, ..] => (Days::Weekend, 2),
        [Weekend, ..] => (Days::Weekend, 1),
        [Token::Date(year, month, day), ..] => (Days::Date(Some(year), month, day), 1),
        [Last, Token::Part(part), ..] | [Token::Part(part), Last, ..] => {
            return Some((Atom::Part(part, true), 2));
        }
        [This, Token::Part(part), ..] => return Some((Atom::Part(part, false), 2)),
        _ => return date(tokens),
    };
    Some((Atom::Days(days), length))
}

/// A time of day, and whether it is marked as one.
fn clock(tokens: &[Token]) -> Option<(Atom, usize, bool)> {
    use Token::{Am, Hours, Number, OClock, Pm};
    let (hour, minute, mut length, figures) = match *tokens {
        [Token::Clock(hour, minute), ..] => (hour, minute, 1, true),
        [Number(hour), Hours, Number(minute), ..] => (whole(hour, 24)?, whole(minute, 59)?, 3, true),
        [Number(hour), Hours, ..] => (whole(hour, 24)?, 0, 2, true),
        [Number(number), Am | Pm | OClock, ..] if number < 100.0 => {
            (number as u16, (number.fract() * 100.0).round() as u16, 1, false)
        }
        [Number(hour), ..] => (whole(hour, 24)?, 0, 1, false),
        _ => return None,
    };
    let mark = tokens.get(length).copied().filter(|token| matches!(token, Am | Pm | OClock));
    length += usize::from(mark.is_some());
    let twelve_hour = matches!(mark, Some(Am | Pm));
    let hour =
        if twelve_hour && hour <= 12 { hour % 12 + if mark == Some(Pm) { 12 } else { 0 } } else { hour };
    let unsure = !figures && !twelve_hour && (1..12).contains(&hour);
    Some((Atom::Clock(Clock { hour, minute, unsure, twelve_hour }), length, figures || mark.is_some()))
}

fn phrase(tokens: &[Token], first: usize) -> Option<Phrase> {
    use Token::{After, And, At, Back, Before, Between, Filler, From, Since, To};
    let (mut at, mut link) = (first, None);
    loop {
        let rest = tokens.get(at..).filter(|rest| !rest.is_empty())?;
        let found = |atom, length: usize, sure| Some(Phrase { link, atom, tokens: first..at + length, sure });
        let rolling = at > first && tokens[at - 1] == Filler;
        if let Some((atom, length)) = length(rest, rolling).or_else(|| days(rest)) {
            return found(atom, length, true);
        }
        if let Some((amount, Token::Unit(unit))) = amount(rest[0]).zip(rest.get(1).copied()) {
            return found(Atom::Recent(amount, unit), 2, true).filter(|_| link == Some(Since));
        }
        if let Some((atom, length, marked)) = clock(rest) {
            return found(atom, length, marked && link.is_some());
        }
        match rest[0] {
            Token::Part(part) => return found(Atom::Part(part, false), 1, false),
            Token::Now => return found(Atom::Now, 1, false),
            Filler => {}
            At => link = link.or(Some(At)),
            Back if link.is_none() => link = Some(Before),
            token @ (Between | From | Since | After | And | To | Token::AtOrTo | Before)
                if link.is_none() =>
            {
                link = Some(token)
            }
            _ => return None,
        }
        at += 1;
    }
}

/// Whether phrases that follow each other tell the time. `closing` says that the question ends with them.
fn tell_the_time(run: &[Phrase], closing: bool) -> bool {
    let clock = |phrase: &Phrase| matches!(phrase.atom, Atom::Clock(_));
    let marked = |phrase: &Phrase| matches!(phrase.atom, Atom::Clock(Clock { twelve_hour: true, .. }));
    let with_part = run.iter().any(|phrase| matches!(phrase.atom, Atom::Part(..)));
    run.iter().any(|phrase| phrase.sure || marked(phrase))
        || (run[0].link.is_some() && clock(&run[0]) && run.len() > 1 && (closing || with_part))
}

pub fn find(placed: &[Placed]) -> Vec<Phrase> {
    let tokens: Vec<Token> = placed.iter().map(|placed| placed.token).collect();
    let (mut all, mut at) = (Vec::new(), 0);
    while at < tokens.len() {
        let found = phrase(&tokens, at);
        at = found.as_ref().map_or(at + 1, |phrase| phrase.tokens.end);
        all.extend(found);
    }
    // A bare number beside a time is still a count ("yesterday two men"), unless it starts "2 to 4pm".
    let counts = |index: usize| {
        let Phrase { link, atom, tokens: own, .. } = &all[index];
        let bare = matches!(atom, Atom::Clock(_)) && matches!(tokens[own.end - 1], Token::Number(_));
        let next = all.get(index + 1).filter(|next| next.tokens.start == own.end);
        let opens = next.is_some_and(|next| next.link == Some(Token::To));
        let names_a_thing = next.is_none() && tokens.get(own.end) == Some(&Token::Word);
        let after_clock = index > 0 && matches!(all[index - 1].atom, Atom::Clock(_));
        bare && !opens && (link.is_none() || (names_a_thing && !after_clock))
    };
    let kept: Vec<Phrase> = (0..all.len()).filter(|i| !counts(*i)).map(|i| all[i].clone()).collect();
    kept.chunk_by(|a, b| a.tokens.end == b.tokens.start)
        .filter(|run| tell_the_time(run, run[run.len() - 1].tokens.end == tokens.len()))
        .flatten()
        .cloned()
        .collect()
}
