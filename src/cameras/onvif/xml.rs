//! A camera's XML as a tree of local names. Cameras choose their own prefixes, and some declare them wrongly.

use anyhow::{Context, Result, ensure};
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

const DEEPEST: usize = 32;

#[derive(Debug, Default)]
pub struct Element {
    pub name: String,
    /// The attribute by which ONVIF names things.
    pub token: String,
    text: String,
    children: Vec<Self>,
}

impl Element {
    fn opened(tag: &BytesStart) -> Result<Self> {
        let token = tag.try_get_attribute("token")?.map(|token| token.normalized_value(Default::default()));
        let token = token.transpose()?.unwrap_or_default().into();
        Ok(Self { name: tag.local_name().to_string(), token, ..Self::default() })
    }

    /// Gives the document, whose child is the root. No entity but XML's own is expanded.
    pub fn parse(xml: &str) -> Result<Self> {
        let mut reader = quick_xml::Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        // Stream URLs often have a bare `&`.
        reader.config_mut().allow_dangling_amp = true;
        let (mut parents, mut open) = (Vec::new(), Self::default());
        loop {
            match reader.read_event()? {
                Event::Start(tag) => {
                    ensure!(parents.len() < DEEPEST, "it is nested too deeply");
                    parents.push(std::mem::replace(&mut open, Self::opened(&tag)?));
                }
                Event::End(_) => {
                    let closed =
                        std::mem::replace(&mut open, parents.pop().context("a tag was never opened")?);
                    open.children.push(closed);
                }
                Event::Text(text) => open.text += &text,
                Event::CData(text) => open.text += &text,
                Event::GeneralRef(name) => {
                    let written = format!("&{};", &*name);
                    open.text += unescape(&written).as_deref().unwrap_or(&written);
                }
                Event::Eof => break,
                _ => {}
            }
        }
        ensure!(parents.is_empty(), "it is cut short");
        Ok(open)
    }

    /// The first of that name at any depth.
    pub fn find(&self, name: &str) -> Option<&Self> {
        self.all(name).next().or_else(|| self.children.iter().find_map(|child| child.find(name)))
    }

    /// Its children of that name.
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        Some(self.find(name)?.text.trim()).filter(|text| !text.is_empty())
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    /// All of its text, at any depth.
    pub fn words(&self) -> String {
        self.children.iter().fold(self.text.clone(), |words, child| words + " " + &child.words())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sloppy_xml_is_read_and_hostile_xml_does_no_harm() {
        let read = |xml: &str| Element::parse(xml).map(|root| root.text("Uri").map(str::to_owned));
        assert_eq!(
            read("\u{feff}<a:R><b:Uri>\r\n/1?a=1&amp;b=2&c=3 </b:Uri></a:R>").unwrap().unwrap(),
            "/1?a=1&b=2&c=3"
        );
        assert_eq!(read("<!DOCTYPE R [<!ENTITY e SYSTEM 'a'>]><Uri>&e;</Uri>").unwrap().unwrap(), "&e;");
        assert!(
            read(&"<a>".repeat(100_000)).is_err()
                && read("<R><Uri>a</Uri>").is_err()
                && read("</a>").is_err()
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn any_text_survives_escaping(text in "[!-~é]{1,30}") {
            let escaped = quick_xml::escape::escape(&text);
            let root = Element::parse(&format!("<t:P token=\"{escaped}\"><t:Name>{escaped}</t:Name></t:P>")).unwrap();
            prop_assert_eq!((root.find("P").unwrap().token.as_str(), root.text("Name")), (text.as_str(), Some(text.as_str())));
        }
    }
}
