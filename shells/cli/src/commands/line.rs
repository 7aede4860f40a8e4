//! The whole command line. Each command's own arguments are beside its code.

use clap::Parser;

use super::Command;
use crate::args::Global;

const AFTER_HELP: &str = "\
Example: statekeep doctor

Exit status: 0 done, or healthy; 1 failed or refused; 2 usage;
3 damage or loss that was not made good; 75 busy, try again.";

/// Keeps the history in a Hermes Agent home safe, also while Hermes runs.
#[derive(Debug, Parser)]
#[command(name = "statekeep", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn check_help(command: &clap::Command, path: &[&str]) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let example = help.lines().find_map(|line| line.strip_prefix("Example: "));
        let example = example.unwrap_or_else(|| panic!("{path:?} has no example"));
        let example = &example[example.find("statekeep").unwrap()..];
        // Every second piece lies between quotes, and is one word.
        let pieces = example.trim_end_matches(')').split(['"', '\'']).enumerate();
        let words: Vec<_> = pieces
            .flat_map(|(at, piece)| piece.split(move |c| c == ' ' && at % 2 == 0))
            .filter(|word| !word.is_empty())
            .collect();
        assert!(path.iter().all(|word| words.contains(word)), "{example} is not about {path:?}");
        Cli::try_parse_from(&words).unwrap();
        for argument in command.get_arguments() {
            assert!(
                argument.get_help().is_some(),
                "{path:?} does not explain {}",
                argument.get_id()
            );
        }
        for inner in command.get_subcommands() {
            check_help(inner, &[path, &[inner.get_name()]].concat());
        }
    }

    #[test]
    fn every_command_explains_its_arguments_and_has_an_example_that_parses() {
        check_help(&Cli::command(), &[]);
    }
}
