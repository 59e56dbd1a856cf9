//! The table of known programs. Each list in it is a string of words separated by white space.

use super::Operands::*;
use super::Role::*;
use super::languages::*;
use super::{Program, Role};

const YQ_OPTIONS: &[(Role, &str)] = &[
    (Code, "--expression"),
    (CodeFile, "--from-file"),
    (Data, "-I -o -p --indent --input-format --output-format"),
    (TextPair, "--arg --argjson"),
    (
        Switch,
        "-C -e -i -j -M -n -N -P -r -y --inplace --null-input --prettyprint",
    ),
];

pub const PROGRAMS: &[Program] = &[
    // Shells, languages and database clients.
    Program::interpreter("sh bash dash zsh ksh mksh ash", &SHELL, Shell)
        .options(&[(Data, "-o -O +o +O"), (CodeFile, "--init-file --rcfile")]),
    Program::interpreter("fish csh tcsh nu", &OTHER_SHELL, Script)
        .options(&[(Code, "-c --command --commands")]),
    Program::interpreter("su runuser script", &SHELL, Targets).options(&[(Code, "-c --command")]),
    Program::new("watch", AllCode)
        .language(&EVAL)
        .options(&[(Data, "-n --interval")]),
    Program::new("parallel", Parallel)
        .language(&PARALLEL)
        .options(&[(
            Data,
            "-a -C -d -I -j -L -n -N -P -S --arg-file --colsep --delay --halt --joblog --jobs \
             --results --retries --sshlogin --timeout",
        )]),
    Program::interpreter("ssh", &REMOTE_SHELL, TargetThenCode).options(&[
        (
            Data,
            "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -P -p -Q -R -S -W -w",
        ),
        (Setting, "-o"),
    ]),
    Program::new("adb", Subcommand).options(&[(Data, "-s -t -H -P -L")]),
    Program::new("adb: shell exec-out", AllCode)
        .language(&REMOTE_SHELL)
        .options(&[(Data, "-e")]),
    Program::new("tmux", Subcommand).options(&[(Code, "-c"), (Data, "-f -L -S -T")]),
    Program::new(
        "tmux: new-session new new-window neww split-window splitw respawn-pane respawnp \
         respawn-window respawnw run-shell run if-shell if pipe-pane pipep display-popup popup",
        Each(Code),
    )
    .language(&EVAL)
    .options(&[(Data, "-c -e -F -l -n -p -s -t -T -x -y")]),
    Program::new("tmux: send-keys send", AllCode)
        .language(&KEYSTROKES)
        .options(&[(Data, "-c -N -t")]),
    Program::interpreter("python pypy ipython", &PYTHON, Script).options(&[
        (Code, "-c"),
        (CodeFile, "-m"),
        (Data, "-W -X"),
        (Switch, "-b -B -d -E -i -I -O -P -q -s -S -u -v -x"),
    ]),
    Program::interpreter("node nodejs bun tsx ts-node", &JAVASCRIPT, Script).options(&[
        (Code, "-e -p -pe --eval --print"),
        (Data, "-r --require --import --input-type"),
        (Switch, "--no-warnings --enable-source-maps --test"),
    ]),
    Program::interpreter("deno: eval", &JAVASCRIPT, CodeThen(Other)).options(&[(Data, "--ext")]),
    Program::interpreter("mongosh mongo", &JAVASCRIPT, Targets).options(&[
        (Code, "--eval"),
        (CodeFile, "-f --file"),
        (Data, "-u --host --port --username"),
    ]),
    Program::interpreter("perl", &PERL, Script).options(&[
        (Code, "-e -E"),
        (Data, "-I"),
        (AttachedData, "-F -i -m -M"),
        (Switch, "-0 -a -c -l -n -p -s -t -T -w -W"),
    ]),
    Program::interpreter("ruby", &RUBY, Script).options(&[
        (Code, "-e"),
        (Data, "-r -I"),
        (AttachedData, "-F -i"),
        (Switch, "-a -l -n -p -s -w"),
    ]),
    Program::interpreter("php", &PHP, Script).options(&[
        (Code, "-r -B -R -E"),
        (CodeFile, "-f"),
        (Data, "-d -c"),
    ]),
    Program::interpreter("Rscript R", &R, Script).options(&[(Code, "-e"), (CodeFile, "-f --file")]),
    Program::interpreter("osascript", &APPLESCRIPT, Script)
        .options(&[(Code, "-e"), (Data, "-l -s")]),
    Program::interpreter("pwsh powershell", &POWERSHELL, AllCode)
        .single_dash()
        .options(&[
            (CodeFile, "-f -file"),
            (
                Data,
                "-ep -executionpolicy -wd -workingdirectory -windowstyle -outputformat",
            ),
        ]),
    Program::interpreter("lua luajit julia elixir groovy", &OTHER, Script)
        .options(&[(Code, "-e -E --eval")]),
    Program::new("gnuplot expect", Script)
        .language(&OTHER)
        .options(&[(Code, "-c -e")]),
    Program::new("gdb vim nvim emacs", Each(Other))
        .language(&OTHER)
        .single_dash()
        .options(&[(Code, "-c -ex --cmd --eval --eval-command")]),
    Program::interpreter("awk gawk mawk nawk", &AWK, CodeThen(AwkAssignment)).options(&[
        (Code, "-e --source"),
        (CodeFile, "-f --file -E -i --include"),
        (Data, "-F"),
        (AwkAssignment, "-v --assign"),
        (Switch, "--csv --posix"),
    ]),
    Program::interpreter("sed gsed", &SED, CodeThen(Data)).options(&[
        (Code, "-e --expression"),
        (CodeFile, "-f --file"),
        (Data, "-l"),
        (AttachedData, "-i"),
        (
            Switch,
            "-E -n -r -s -u -z --null-data --posix --quiet --regexp-extended --silent \
             --in-place",
        ),
    ]),
    Program::interpreter("jq gojq jaq", &JQ, CodeThen(Data)).options(&[
        (CodeFile, "-f --from-file"),
        (Data, "--indent -L"),
        (TextPair, "--arg --argjson --slurpfile --rawfile"),
        (
            Switch,
            "-a -c -C -e -j -M -n -r -R -s -S --args --compact-output --exit-status \
             --join-output --jsonargs --null-input --raw-input --raw-output --slurp --sort-keys \
             --stream --tab",
        ),
    ]),
    Program::interpreter("yq", &YQ, CodeThen(Data)).options(YQ_OPTIONS),
    Program::interpreter("yq: e eval ea eval-all", &YQ, CodeThen(Data)).options(YQ_OPTIONS),
    Program::interpreter("sqlite duckdb", &SQL, TargetThenCode)
        .single_dash()
        .options(&[
            (Code, "-c -s -cmd --cmd"),
            (CodeFile, "-init"),
            (Data, "-separator -newline -nullvalue -vfs"),
        ]),
    Program::interpreter("psql", &SQL, Targets).options(&[
        (Code, "-c --command"),
        (CodeFile, "-f --file"),
        (Data, "-d -h -p -U -v -F -P -o"),
    ]),
    Program::interpreter("mysql mariadb", &MYSQL, Targets).options(&[
        (Code, "-e --execute"),
        (Data, "-h -u -P -D"),
        (AttachedData, "-p"),
    ]),
    Program::interpreter(
        "clickhouse clickhouse-client clickhouse-local",
        &MYSQL,
        Targets,
    )
    .options(&[(Code, "-q --query")]),
    Program::interpreter("redis-cli valkey-cli", &REDIS, Request).options(&[
        (CodeFile, "--eval"),
        (Data, "-a -h -i -n -p -r -s -u --pass --pattern --user"),
    ]),
    Program::interpreter(
        "redis-cli valkey-cli: eval eval_ro",
        &REDIS,
        CodeThen(Other),
    ),
    // HTTP clients. The value of an option that is missing here is taken for a URL.
    Program::new("curl", Each(Url)).options(&[
        (
            Data,
            "-c -C -D -E -m -o -P -Q -r -t -u -U -x -y -Y -z --abstract-unix-socket --alt-svc \
             --aws-sigv4 --cacert --capath --cert --cert-type --ciphers --connect-timeout \
             --connect-to --continue-at --cookie-jar --create-file-mode --crlfile --curves \
             --delegation --dns-interface --dns-ipv4-addr --dns-ipv6-addr --dns-servers \
             --doh-url --dump-header --ech --engine --etag-compare --etag-save \
             --expect100-timeout --ftp-account --ftp-method --ftp-port \
             --happy-eyeballs-timeout-ms --hostpubmd5 --hostpubsha256 --hsts --interface \
             --keepalive-time --key --key-type --libcurl --limit-rate --local-port \
             --login-options --mail-auth --mail-from --mail-rcpt --max-filesize --max-redirs \
             --max-time --netrc-file --noproxy --output --output-dir --parallel-max --pass \
             --pinnedpubkey --preproxy --proto --proto-default --proto-redir --proxy \
             --proxy-cacert --proxy-capath --proxy-cert --proxy-key --proxy-pass --proxy-user \
             --pubkey --quote --range --rate --resolve --retry --retry-delay --retry-max-time \
             --service-name --socks4 --socks4a --socks5 --socks5-hostname --speed-limit \
             --speed-time --stderr --telnet-option --time-cond --tls-max --tls13-ciphers \
             --tlspassword --tlsuser --trace --trace-ascii --unix-socket --user",
        ),
        (Field, "--form-string"),
        (Url, "--url"),
        (Endpoint, "--request-target"),
        (
            Header,
            "-A -b -e -H -X --cookie --header --oauth2-bearer --proxy-header --referer \
             --request --user-agent",
        ),
        (Body, "--data-raw"),
        (BodyOrFile, "-d --data --data-ascii --data-binary"),
        (TextOrFile, "-w --json --write-out"),
        (EncodedField, "--data-urlencode --url-query --variable"),
        (Multipart, "-F --form"),
        (Upload, "-T --upload-file"),
        (OptionsFile, "-K --config"),
    ]),
    Program::new("wget", Each(Url)).options(&[
        (
            Data,
            "-a -A -B -D -I -l -o -O -P -Q -R -t -T -w -X --accept --accept-regex \
             --append-output --base --bind-address --ca-certificate --certificate \
             --connect-timeout --cut-dirs --directory-prefix --dns-timeout --domains \
             --exclude-directories --exclude-domains --ftp-password --ftp-user --http-password \
             --http-user --include-directories --level --limit-rate --load-cookies \
             --max-redirect --output-document --output-file --password --private-key --progress \
             --quota --read-timeout --reject --reject-regex --restrict-file-names \
             --save-cookies --timeout --tries --user --wait --waitretry",
        ),
        (AttachedData, "-n"),
        (Setting, "-e --execute"),
        (Header, "-U --header --method --referer --user-agent"),
        (Body, "--body-data --post-data"),
        (Upload, "-i --body-file --input-file --post-file"),
    ]),
    Program::new("http https xh xhs", Each(RequestItem)).options(&[(
        Data,
        "-a -A -o -p -s --auth --auth-type --cert --cert-key --max-redirects --output \
         --pretty --print --proxy --raw --session --style --timeout --verify",
    )]),
    Program::new("gh glab", Each(Other))
        .language(&EMBEDDED_JQ)
        .options(&[
            (Code, "-q --jq"),
            (Text, "-b -t -S --body --notes --search --title"),
        ]),
    Program::new("gh glab: api", Each(Endpoint))
        .language(&EMBEDDED_JQ)
        .options(&[
            (Code, "-q --jq"),
            (Data, "-p -t --cache --hostname --preview --template"),
            (Field, "-f --raw-field"),
            (Header, "-H -X --header --method"),
            (FieldOrFile, "-F --field"),
            (Upload, "--input"),
        ]),
    // Programs that run other programs, and everyday ones whose options are known.
    Program::new("sudo doas", Command(0))
        .options(&[(Data, "-C -D -g -p -R -T -u -U --chdir --group --user")]),
    Program::new("env", Command(0))
        .options(&[(Code, "-S --split-string"), (Data, "-C -u --chdir --unset")]),
    Program::new("nice ionice", Command(0)).options(&[(Data, "-c -n --adjustment --class")]),
    Program::new("time stdbuf", Command(0)).options(&[(Data, "-e -f -i -o --format --output")]),
    Program::new("nohup setsid busybox unbuffer caffeinate", Command(0)),
    Program::new("timeout gtimeout chroot taskset", Command(1))
        .options(&[(Data, "-k -s --kill-after --signal")]),
    Program::new("flock", Command(1)).options(&[(Code, "-c --command"), (Data, "-E -w --timeout")]),
    Program::new("xargs", Xargs).options(&[
        (
            Data,
            "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs",
        ),
        (AttachedData, "-i --replace"),
    ]),
    Program::new(
        "docker docker-compose podman nerdctl kubectl oc lxc incus cargo go dotnet npm npx \
         pnpm yarn uv uvx poetry pipenv pipx conda bundle mise nix direnv find",
        Launcher,
    ),
    Program::new("make gmake", Each(MakeArgument))
        .language(&OTHER)
        .options(&[
            (Code, "-E --eval"),
            (CodeFile, "-f --file"),
            (Data, "-C -I -o -W --directory"),
        ]),
    Program::new("git", Subcommand).options(&[
        (Data, "-C --git-dir --work-tree"),
        (Switch, "-P --bare --no-optional-locks --no-pager"),
        (Setting, "-c"),
    ]),
    Program::new("git: commit tag merge stash notes", Each(Other))
        .options(&[(Text, "-m --message"), (AttachedData, "-S -u")]),
    Program::new("git: log", Each(Other))
        .options(&[(Text, "-G -S --author --grep --since --until")]),
    Program::new("git: grep", Each(Text)).options(&[(Text, "-e")]),
    Program::new("git: clone", Each(Other)).options(&[
        (Code, "-u --upload-pack"),
        (Data, "-b -o --branch"),
        (Setting, "-c --config"),
    ]),
    Program::new("git: rebase difftool", Each(Other))
        .options(&[(Code, "-x --exec --extcmd"), (Data, "-s -X")]),
    Program::new("scp sftp", Each(Other)).options(&[(Setting, "-o")]),
    Program::new("rsync", Each(Other)).options(&[(Code, "-e --rsh --rsync-path")]),
    Program::new("grep egrep fgrep zgrep", Each(Text)).options(&[(
        Text,
        "-A -B -C -d -D -e -f -m --exclude --exclude-dir --include --regexp",
    )]),
    Program::new("rg", Each(Text)).options(&[(
        Text,
        "-A -B -C -d -e -E -f -g -j -m -M -r -t -T --glob --regexp --replace",
    )]),
    Program::new("tar", Each(Other)).options(&[(Code, "-I --checkpoint-action --to-command")]),
    Program::new("cut", Each(Data)).options(&[(Data, "-b -c -d -f")]),
    Program::new("date", Each(Other)).options(&[(Text, "-d --date")]),
    Program::new("tr", Each(Other)),
    Program::new("cat", Each(Text)),
    Program::new(
        "head tail sort uniq rev tac tee basename dirname realpath readlink ls wc du df stat \
         file diff cmp cp mv rm rmdir mkdir touch ln chmod chown tree man which cd md5sum shasum \
         sha256sum base64",
        Each(Data),
    ),
];
