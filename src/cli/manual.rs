//! `momentd man`

use std::process::ExitCode;

use anyhow::Result;
use clap_mangen::Man;

use super::print;

/// One page, with a section for each command.
pub fn run(root: clap::Command) -> Result<ExitCode> {
    let (mut root, mut page) = (root.disable_help_subcommand(true), Vec::new());
    root.build();
    let man = Man::new(root.clone());
    for part in [Man::render_title, Man::render_name_section] {
        part(&man, &mut page)?;
    }
    let mut waiting = vec![root];
    while let Some(command) = waiting.pop() {
        waiting.extend(Vec::from_iter(command.get_subcommands().cloned()).into_iter().rev());
        let (man, mut section) = (Man::new(command.clone()), Vec::new());
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        page.extend(format!(".SH {}\n", command.get_bin_name().unwrap_or("momentd").to_uppercase()).bytes());
        let paragraph = |line| if str::starts_with(line, ".SH") { ".PP" } else { line };
        page.extend(
            String::from_utf8(section)?.lines().map(paragraph).flat_map(|line| line.bytes().chain([b'\n'])),
        );
    }
    man.render_extra_section(&mut page)?;
    print::line(String::from_utf8(page)?.replace(".SH EXTRA", ".SH EXIT STATUS").trim_end());
    Ok(ExitCode::SUCCESS)
}
