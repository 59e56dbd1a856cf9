//! Programs that take code, and where on their command lines they take it.

use super::languages;
use super::program::{Operands, Options, Output, Program, Role};

/// Shells, languages and database clients.
pub const INTERPRETERS: &[Program] = &[
    Program {
        names: "sh bash dash zsh ksh mksh ash",
        operands: Operands::Shell,
        data_options: "-o -O +o +O --rcfile",
        ..Program::interpreter(&languages::SHELL)
    },
    Program {
        names: "fish csh tcsh nu",
        code_options: "-c --command --commands",
        ..Program::interpreter(&languages::OTHER_SHELL)
    },
    Program {
        names: "su runuser script",
        operands: Operands::Targets,
        code_options: "-c --command",
        ..Program::interpreter(&languages::SHELL)
    },
    Program {
        names: "watch",
        language: &languages::EVAL,
        operands: Operands::Code,
        data_options: "-n --interval",
        ..Program::PLAIN
    },
    Program {
        names: "parallel",
        language: &languages::PARALLEL,
        operands: Operands::Parallel,
        data_options: "-a -C -d -I -j -L -n -N -P -S --arg-file --colsep --delay --halt --joblog \
            --jobs --results --retries --sshlogin --timeout",
        ..Program::PLAIN
    },
    Program {
        names: "ssh",
        operands: Operands::AfterTarget,
        data_options: "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -P -p -Q -R -S -W -w",
        other_options: &[Options {
            names: "-o",
            role: Role::Setting,
        }],
        is_remote: true,
        ..Program::interpreter(&languages::REMOTE_SHELL)
    },
    Program {
        names: "adb",
        operands: Operands::Subcommand,
        data_options: "-s -t -H -P -L",
        ..Program::PLAIN
    },
    Program {
        names: "adb",
        subcommands: "shell exec-out",
        language: &languages::REMOTE_SHELL,
        operands: Operands::Code,
        data_options: "-e",
        is_remote: true,
        ..Program::PLAIN
    },
    Program {
        names: "tmux",
        operands: Operands::Subcommand,
        code_options: "-c",
        data_options: "-f -L -S -T",
        ..Program::PLAIN
    },
    Program {
        names: "tmux",
        subcommands: "new-session new new-window neww split-window splitw respawn-pane respawnp \
            respawn-window respawnw run-shell run if-shell if pipe-pane pipep display-popup popup",
        language: &languages::EVAL,
        operands: Operands::Each(Role::Code),
        data_options: "-c -e -F -l -n -p -s -t -T -x -y",
        ..Program::PLAIN
    },
    Program {
        names: "tmux",
        subcommands: "send-keys send",
        language: &languages::KEYSTROKES,
        operands: Operands::Code,
        data_options: "-c -N -t",
        ..Program::PLAIN
    },
    Program {
        names: "python pypy ipython",
        code_options: "-c",
        file_options: "-m",
        data_options: "-W -X",
        ..Program::interpreter(&languages::PYTHON)
    },
    Program {
        names: "node nodejs bun tsx ts-node",
        code_options: "-e -p -pe --eval --print",
        data_options: "-r --require --import --input-type",
        ..Program::interpreter(&languages::JAVASCRIPT)
    },
    Program {
        names: "deno",
        subcommands: "eval",
        operands: Operands::Program(Role::Other),
        data_options: "--ext",
        ..Program::interpreter(&languages::JAVASCRIPT)
    },
    Program {
        names: "mongosh mongo",
        operands: Operands::Targets,
        code_options: "--eval",
        file_options: "-f --file",
        data_options: "-u --host --port --username",
        ..Program::interpreter(&languages::JAVASCRIPT)
    },
    Program {
        names: "perl",
        code_options: "-e -E",
        data_options: "-I",
        attached_options: "-F -i -m -M",
        ..Program::interpreter(&languages::PERL)
    },
    Program {
        names: "ruby",
        code_options: "-e",
        data_options: "-r -I",
        attached_options: "-F -i",
        ..Program::interpreter(&languages::RUBY)
    },
    Program {
        names: "php",
        code_options: "-r -B -R -E",
        file_options: "-f",
        data_options: "-d -c",
        ..Program::interpreter(&languages::PHP)
    },
    Program {
        names: "Rscript R",
        code_options: "-e",
        file_options: "-f --file",
        ..Program::interpreter(&languages::R)
    },
    Program {
        names: "osascript",
        code_options: "-e",
        data_options: "-l -s",
        ..Program::interpreter(&languages::APPLESCRIPT)
    },
    Program {
        names: "pwsh powershell",
        operands: Operands::Code,
        file_options: "-f -file",
        data_options: "-ep -executionpolicy -wd -workingdirectory -windowstyle -outputformat",
        single_dash: true,
        ..Program::interpreter(&languages::POWERSHELL)
    },
    Program {
        names: "lua luajit julia elixir groovy",
        code_options: "-e -E --eval",
        ..Program::interpreter(&languages::OTHER)
    },
    Program {
        names: "gnuplot expect",
        language: &languages::OTHER,
        operands: Operands::Script,
        code_options: "-c -e",
        ..Program::PLAIN
    },
    Program {
        names: "gdb vim nvim emacs",
        language: &languages::OTHER,
        code_options: "-c -ex --cmd --eval --eval-command",
        single_dash: true,
        ..Program::PLAIN
    },
    Program {
        names: "awk gawk mawk nawk",
        operands: Operands::Program(Role::AwkAssignment),
        code_options: "-e --source",
        file_options: "-f --file",
        data_options: "-F",
        other_options: &[Options {
            names: "-v --assign",
            role: Role::AwkAssignment,
        }],
        ..Program::interpreter(&languages::AWK)
    },
    Program {
        names: "sed gsed",
        operands: Operands::Program(Role::Data),
        code_options: "-e --expression",
        file_options: "-f --file",
        data_options: "-l",
        attached_options: "-i",
        output: Output::Input,
        ..Program::interpreter(&languages::SED)
    },
    Program {
        names: "jq gojq jaq",
        operands: Operands::Program(Role::Data),
        file_options: "-f --from-file",
        data_options: "--indent -L",
        pair_options: "--arg --argjson --slurpfile --rawfile",
        ..Program::interpreter(&languages::JQ)
    },
    Program {
        names: "yq",
        operands: Operands::Program(Role::Data),
        code_options: "--expression",
        file_options: "--from-file",
        data_options: "-I -o -p --indent --input-format --output-format",
        pair_options: "--arg --argjson",
        ..Program::interpreter(&languages::YQ)
    },
    Program {
        names: "yq",
        subcommands: "e eval ea eval-all",
        operands: Operands::Program(Role::Data),
        code_options: "--expression",
        file_options: "--from-file",
        data_options: "-I -o -p --indent --input-format --output-format",
        ..Program::interpreter(&languages::YQ)
    },
    Program {
        names: "sqlite duckdb",
        operands: Operands::AfterTarget,
        code_options: "-c -s -cmd --cmd",
        file_options: "-init",
        data_options: "-separator -newline -nullvalue -vfs",
        single_dash: true,
        ..Program::interpreter(&languages::SQL)
    },
    Program {
        names: "psql",
        operands: Operands::Targets,
        code_options: "-c --command",
        file_options: "-f --file",
        data_options: "-d -h -p -U -v -F -P -o",
        ..Program::interpreter(&languages::SQL)
    },
    Program {
        names: "mysql mariadb",
        operands: Operands::Targets,
        code_options: "-e --execute",
        data_options: "-h -u -P -D",
        attached_options: "-p",
        ..Program::interpreter(&languages::MYSQL)
    },
    Program {
        names: "clickhouse clickhouse-client clickhouse-local",
        operands: Operands::Targets,
        code_options: "-q --query",
        ..Program::interpreter(&languages::MYSQL)
    },
    Program {
        names: "redis-cli valkey-cli",
        operands: Operands::Request,
        file_options: "--eval",
        data_options: "-a -h -i -n -p -r -s -u --pass --pattern --user",
        ..Program::interpreter(&languages::REDIS)
    },
    Program {
        names: "redis-cli valkey-cli",
        subcommands: "eval eval_ro",
        operands: Operands::Program(Role::Other),
        ..Program::interpreter(&languages::REDIS)
    },
];
