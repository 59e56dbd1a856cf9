//! Programs that make HTTP requests, and the parts of a request that their arguments are.

use super::languages;
use super::program::{Operands, Options, Program, Role};

/// An option that is missing here would have its value taken for a URL.
pub const CLIENTS: &[Program] = &[
    Program {
        names: "curl",
        operands: Operands::Each(Role::Url),
        data_options: "-c -C -D -E -m -o -P -Q -r -t -u -U -x -y -Y -z --abstract-unix-socket \
            --alt-svc --aws-sigv4 --cacert --capath --cert --cert-type --ciphers \
            --connect-timeout --connect-to --continue-at --cookie-jar --create-file-mode \
            --crlfile --curves --delegation --dns-interface --dns-ipv4-addr --dns-ipv6-addr \
            --dns-servers --doh-url --dump-header --ech --engine --etag-compare --etag-save \
            --expect100-timeout --form-string --ftp-account --ftp-method --ftp-port \
            --happy-eyeballs-timeout-ms --hostpubmd5 --hostpubsha256 --hsts --interface \
            --keepalive-time --key --key-type --libcurl --limit-rate --local-port --login-options \
            --mail-auth --mail-from --mail-rcpt --max-filesize --max-redirs --max-time \
            --netrc-file --noproxy --output --output-dir --parallel-max --pass --pinnedpubkey \
            --preproxy --proto --proto-default --proto-redir --proxy --proxy-cacert \
            --proxy-capath --proxy-cert --proxy-key --proxy-pass --proxy-user --pubkey --quote \
            --range --rate --resolve --retry --retry-delay --retry-max-time --service-name \
            --socks4 --socks4a --socks5 --socks5-hostname --speed-limit --speed-time --stderr \
            --telnet-option --time-cond --tls-max --tls13-ciphers --tlspassword --tlsuser --trace \
            --trace-ascii --unix-socket --user",
        other_options: &[
            Options {
                names: "--url",
                role: Role::Url,
            },
            Options {
                names: "--request-target",
                role: Role::Endpoint,
            },
            Options {
                names: "-A -b -e -H -X --cookie --header --oauth2-bearer --proxy-header --referer \
                    --request --user-agent",
                role: Role::Header,
            },
            Options {
                names: "--data-raw",
                role: Role::Body,
            },
            Options {
                names: "-d --data --data-ascii --data-binary",
                role: Role::BodyOrFile,
            },
            Options {
                names: "-w --json --write-out",
                role: Role::TextOrFile,
            },
            Options {
                names: "--data-urlencode --url-query --variable",
                role: Role::EncodedField,
            },
            Options {
                names: "-F --form",
                role: Role::Multipart,
            },
            Options {
                names: "-T --upload-file",
                role: Role::Upload,
            },
            Options {
                names: "-K --config",
                role: Role::OptionsFile,
            },
        ],
        ..Program::PLAIN
    },
    Program {
        names: "wget",
        operands: Operands::Each(Role::Url),
        data_options: "-a -A -B -D -I -l -o -O -P -Q -R -t -T -w -X --accept --accept-regex \
            --append-output --base --bind-address --ca-certificate --certificate \
            --connect-timeout --cut-dirs --directory-prefix --dns-timeout --domains \
            --exclude-directories --exclude-domains --ftp-password --ftp-user --http-password \
            --http-user --include-directories --level --limit-rate --load-cookies --max-redirect \
            --output-document --output-file --password --private-key --progress --quota \
            --read-timeout --reject --reject-regex --restrict-file-names --save-cookies --timeout \
            --tries --user --wait --waitretry",
        attached_options: "-n",
        other_options: &[
            Options {
                names: "-e --execute",
                role: Role::Setting,
            },
            Options {
                names: "-U --header --method --referer --user-agent",
                role: Role::Header,
            },
            Options {
                names: "--body-data --post-data",
                role: Role::Body,
            },
            Options {
                names: "-i --body-file --input-file --post-file",
                role: Role::Upload,
            },
        ],
        ..Program::PLAIN
    },
    Program {
        names: "http https xh xhs",
        operands: Operands::FirstThen(Role::Url, Role::RequestItem),
        data_options: "-a -A -o -p -s --auth --auth-type --cert --cert-key --max-redirects \
            --output --pretty --print --proxy --raw --session --style --timeout --verify",
        ..Program::PLAIN
    },
    Program {
        names: "gh glab",
        language: &languages::EMBEDDED_JQ,
        code_options: "-q --jq",
        data_options: "--body --notes --search --title",
        ..Program::PLAIN
    },
    Program {
        names: "gh glab",
        subcommands: "api",
        language: &languages::EMBEDDED_JQ,
        operands: Operands::Each(Role::Endpoint),
        code_options: "-q --jq",
        data_options: "-f -p -t --cache --hostname --preview --raw-field --template",
        other_options: &[
            Options {
                names: "-H -X --header --method",
                role: Role::Header,
            },
            Options {
                names: "-F --field",
                role: Role::FieldOrFile,
            },
            Options {
                names: "--input",
                role: Role::Upload,
            },
        ],
        ..Program::PLAIN
    },
];
