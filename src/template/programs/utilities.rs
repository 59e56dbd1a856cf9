//! Programs that run other programs, and everyday ones whose options are known.

use super::languages;
use super::program::{Operands, Options, Output, Program, Role};

/// An option that is listed here takes the next word, even one that begins with a dash.
pub const UTILITIES: &[Program] = &[
    Program {
        names: "sudo doas",
        data_options: "-C -D -g -p -R -T -u -U --chdir --group --user",
        ..Program::WRAPPER
    },
    Program {
        names: "env",
        code_options: "-S --split-string",
        data_options: "-C -u --chdir --unset",
        ..Program::WRAPPER
    },
    Program {
        names: "nice ionice",
        data_options: "-c -n --adjustment --class",
        ..Program::WRAPPER
    },
    Program {
        names: "time stdbuf",
        data_options: "-e -f -i -o --format --output",
        ..Program::WRAPPER
    },
    Program {
        names: "nohup setsid busybox unbuffer caffeinate",
        ..Program::WRAPPER
    },
    Program {
        names: "timeout gtimeout chroot taskset",
        operands: Operands::Command { after: 1 },
        data_options: "-k -s --kill-after --signal",
        ..Program::WRAPPER
    },
    Program {
        names: "flock",
        operands: Operands::Command { after: 1 },
        code_options: "-c --command",
        data_options: "-E -w --timeout",
        ..Program::WRAPPER
    },
    Program {
        names: "xargs",
        operands: Operands::Xargs,
        data_options: "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs",
        attached_options: "-i --replace",
        ..Program::PLAIN
    },
    Program {
        names: "docker docker-compose podman nerdctl kubectl oc lxc incus cargo go dotnet npm npx \
            pnpm yarn uv uvx poetry pipenv pipx conda bundle mise nix direnv find",
        operands: Operands::Launcher,
        ..Program::PLAIN
    },
    Program {
        names: "make gmake",
        language: &languages::OTHER,
        operands: Operands::Each(Role::MakeArgument),
        code_options: "-E --eval",
        data_options: "-C -f -I -o -W --directory --file",
        ..Program::PLAIN
    },
    Program {
        names: "git",
        operands: Operands::Subcommand,
        data_options: "-C --git-dir --work-tree",
        other_options: &[Options {
            names: "-c",
            role: Role::Setting,
        }],
        ..Program::PLAIN
    },
    Program {
        names: "git",
        subcommands: "commit tag merge stash notes",
        data_options: "-m --message",
        attached_options: "-S -u",
        ..Program::PLAIN
    },
    Program {
        names: "git",
        subcommands: "log",
        data_options: "-G -S --author --grep --since --until",
        ..Program::PLAIN
    },
    Program {
        names: "git",
        subcommands: "grep",
        data_options: "-e",
        ..Program::PLAIN
    },
    Program {
        names: "git",
        subcommands: "clone",
        other_options: &[Options {
            names: "-c --config",
            role: Role::Setting,
        }],
        data_options: "-b -o --branch",
        code_options: "-u --upload-pack",
        ..Program::PLAIN
    },
    Program {
        names: "git",
        subcommands: "rebase difftool",
        code_options: "-x --exec --extcmd",
        data_options: "-s -X",
        ..Program::PLAIN
    },
    Program {
        names: "scp sftp",
        other_options: &[Options {
            names: "-o",
            role: Role::Setting,
        }],
        ..Program::PLAIN
    },
    Program {
        names: "rsync",
        code_options: "-e --rsh --rsync-path",
        ..Program::PLAIN
    },
    Program {
        names: "grep egrep fgrep zgrep",
        data_options: "-A -B -C -d -D -e -f -m --exclude --exclude-dir --include --regexp",
        ..Program::UTILITY
    },
    Program {
        names: "rg",
        data_options: "-A -B -C -d -e -E -f -g -j -m -M -r -t -T --glob --regexp --replace",
        ..Program::UTILITY
    },
    Program {
        names: "cat head tail sort uniq rev tac",
        output: Output::Input,
        ..Program::UTILITY
    },
    Program {
        names: "cut",
        data_options: "-b -c -d -f",
        output: Output::Input,
        ..Program::UTILITY
    },
    Program {
        names: "tr",
        output: Output::Input,
        ..Program::PLAIN
    },
    Program {
        names: "tee",
        output: Output::Copy,
        ..Program::UTILITY
    },
    Program {
        names: "basename dirname realpath readlink",
        output: Output::Operands,
        ..Program::UTILITY
    },
    Program {
        names: "ls wc du df stat file diff cmp cp mv rm rmdir mkdir touch ln chmod chown tree man \
            which cd md5sum shasum sha256sum base64",
        ..Program::UTILITY
    },
];
