//! `docs/reference/commands.md`, from the commands' help.

use clap::{Arg, Command, CommandFactory};

use super::markdown::{Page, one_of};
use crate::cli::Cli;

fn usage(argument: &Arg) -> String {
    let value =
        argument.get_value_names().map_or(argument.get_id().as_str().to_uppercase(), |names| names.join(" "));
    match argument.get_long() {
        Some(flag) if argument.get_action().takes_values() => format!("`--{flag} {value}`"),
        Some(flag) => format!("`--{flag}`"),
        None => format!("`{value}`"),
    }
}

fn row(argument: &Arg) -> [String; 3] {
    let help = argument.get_help().unwrap_or_else(|| panic!("{} has no help", usage(argument))).to_string();
    let (help, stated) = help.split_once("[default: ").unwrap_or((&help, ""));
    let mut meaning = format!("{}.", help.trim().replace('*', "\\*"));
    let mut default = stated.trim_end_matches(']').to_owned();
    if argument.get_action().takes_values() {
        default +=
            &one_of(argument.get_default_values().iter().map(|value| format!("`{}`", value.display())));
        let words =
            one_of(argument.get_possible_values().iter().map(|word| format!("`{}`", word.get_name())));
        if !words.is_empty() {
            meaning += &format!(" It is {words}.");
        }
    }
    for alias in argument.get_visible_aliases().unwrap_or_default() {
        meaning += &format!(" `--{alias}` is the same.");
    }
    if let Some(variable) = argument.get_env() {
        meaning += &format!(" `{}` sets it too.", variable.display());
    }
    [usage(argument), default, meaning]
}

/// Leaves out the arguments that it has from `parent`.
fn add_arguments(page: &mut Page, command: &Command, parent: Option<&Command>) {
    let is_own = |argument: &&Arg| {
        let is_inherited =
            parent.is_some_and(|parent| parent.get_arguments().any(|other| other == *argument));
        !is_inherited && !["help", "version"].contains(&argument.get_id().as_str())
    };
    let mut arguments = Vec::from_iter(command.get_arguments().filter(is_own));
    arguments.sort_by_key(|argument| !argument.is_positional());
    page.table(["Argument", "Default", "Meaning"], arguments.into_iter().map(row).collect());
}

fn add_subcommands(page: &mut Page, parent: &Command, heading: &str) {
    for command in parent.get_subcommands() {
        page.add(&format!("{heading} `{}`", command.get_bin_name().unwrap()));
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        page.add(&format!("{}.", about.replacen("\n\n", ". ", 1).trim_end_matches('.')));
        if !command.has_subcommands() {
            let usage = command.clone().render_usage().to_string();
            page.add(&format!("```text\n{}\n```", usage.trim_start_matches("Usage: ")));
        }
        add_arguments(page, command, Some(parent));
        add_subcommands(page, command, &format!("{heading}#"));
    }
}

pub fn page() -> String {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let mut page = Page::new("Commands", "the commands' help");
    page.add("`momentd COMMAND --help` says the same as this page. Progress and logs go to stderr.");
    page.add(&root.get_after_help().unwrap().to_string());
    let summary = |command: &Command| {
        let name = command.get_name();
        [format!("[`{name}`](#momentd-{name})"), command.get_about().unwrap().to_string()]
    };
    page.table(["Command", "Purpose"], root.get_subcommands().map(summary).collect());
    page.add("Every command takes these flags.");
    add_arguments(&mut page, &root, None);
    add_subcommands(&mut page, &root, "##");
    page.0
}
