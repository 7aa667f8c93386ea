//! A campaign is a test that CI runs briefly, given more to do through its environment.

use std::ffi::{OsStr, OsString};
use std::io;
use std::process::{Command, ExitStatus};

use crate::repository;

pub struct Campaign {
    pub name: &'static str,
    pub about: &'static str,
    pub options: &'static [Setting],
    /// Run in turn from the repository's root, until one fails.
    pub commands: &'static [&'static str],
}

/// An option, and the environment variable that carries it.
pub struct Setting {
    pub flag: &'static str,
    pub variable: &'static str,
    pub value: Value,
}

pub enum Value {
    /// A number, with its default.
    Number(u64),
    /// A name that may be left out.
    Name,
    /// Present or not.
    Switch,
}

impl Campaign {
    pub fn usage(&self) -> String {
        let options = self.options.iter().map(|Setting { flag, value, .. }| match value {
            Value::Number(default) => format!(" [{flag} {default}]"),
            Value::Name => format!(" [{flag} NAME]"),
            Value::Switch => format!(" [{flag}]"),
        });
        format!("  {}{}\n      {}", self.name, options.collect::<String>(), self.about)
    }

    pub fn run(&self, arguments: impl Iterator<Item = OsString>) -> io::Result<ExitStatus> {
        let environment = self.environment(arguments)?;
        for command in self.commands {
            let (program, words) = command.split_once(' ').unwrap_or((command, ""));
            let status = self::command(if program == "cargo" { env!("CARGO") } else { program })
                .args(words.split_whitespace())
                .envs(environment.iter().cloned())
                .current_dir(repository())
                .status()?;
            if !status.success() {
                return Ok(status);
            }
        }
        Ok(ExitStatus::default())
    }

    /// The defaults come first, so that what is given replaces them.
    fn environment(&self, mut arguments: impl Iterator<Item = OsString>) -> io::Result<Vec<(&'static str, OsString)>> {
        let refusal = |problem: String| io::Error::other(format!("{problem}\nUsage:\n{}", self.usage()));
        let mut environment = Vec::new();
        for setting in self.options {
            if let Value::Number(default) = setting.value {
                environment.push((setting.variable, default.to_string().into()));
            }
        }
        while let Some(flag) = arguments.next() {
            let setting = self.options.iter().find(|setting| flag == setting.flag);
            let setting = setting.ok_or_else(|| refusal(format!("there is no option {flag:?}")))?;
            let value = match setting.value {
                Value::Switch => Some("1".into()),
                Value::Name => arguments.next(),
                Value::Number(_) => arguments.next().filter(|text| text.to_string_lossy().parse::<u64>().is_ok()),
            };
            environment.push((setting.variable, value.ok_or_else(|| refusal(format!("{flag:?} lacks its value")))?));
        }
        Ok(environment)
    }
}

/// Without the variables that `cargo run` has set for this program. Build scripts watch them, and would have much built again.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    command
}
