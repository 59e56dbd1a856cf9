//! Scripts from a grammar that includes what the analysis does not model, run with hostile values.
//!
//! A script takes the value into `x`, passes it on in a few ways, and then uses it. Every hostile
//! value makes a file called `made` in the test's own folder if it acts. For a long run:
//!
//! ```sh
//! ATLAS_TEST_SCRIPTS=20000 cargo test --lib grammar -- --nocapture
//! ```

use std::io::Write;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::properties::{samples, shells};
use super::support::{Tool, arguments, bash, sh, try_run};
use crate::template::Variables;

/// Ways to get the value into `x`. The tool has it in `$V` or on stdin if the script says so.
const SOURCES: &[&str] = &[
    "x={{text}}",
    "x={{text}}",
    "x=\"a {{text}}\"",
    "x=$V",
    "x=$(printenv V)",
    "x=$(cat) # stdin",
    "set -- a {{text}}; shift; x=$1",
];

/// Ways to pass `x` on to `y`.
const TRANSFERS: &[&str] = &[
    "y=$x",
    "y=fixed",
    "y=$(echo \"$x\")",
    "y=$(printf %s \"$x\" | head -n 1)",
    "y=$(printf %s \"$x\" | tail -n 1)",
    "y=$(printf %s \"$x\" | cut -d, -f2)",
    "y=$(printf %s \"$x\" | base64 | base64 -d)",
    "y=$(printf %s \"$x\" | wc -c)",
    "y=$(printf '%.99s' \"$x\")",
    "y=$(expr \"a$x\" : 'a\\(.*\\)')",
    "y=$(basename -- \"$x\")",
    "y=$(dirname -- \"$x/a\")",
    "y=$(X=$x awk 'BEGIN { print ENVIRON[\"X\"] }')",
    "y=$(export x; env | sed -n 's/^x=//p')",
    "y=$(ls -- \"$x\" 2>&1)",
    "y=$({ echo \"$x\" >&2; } 2>&1)",
    "y=$(if false; then echo a; else echo \"$x\"; fi)",
    "y=$(echo \"$x\" | { read -r a; cat; })",
    "y=$(echo \"$x\" | while read -r a; do echo \"$a\"; done | tail -n 1)",
    "y=${x#*,}",
    "y=${x%,*}",
    "unset y; : \"${y:=$x}\"",
    "echo \"$x\" > f; y=$(cat f)",
    "echo \"$x\" > f; mv f g; read -r y < g",
    "echo \"$x\" | tee f > /dev/null; y=$(tail -n 1 f)",
    "echo \"$x\" | sort -o f; y=$(cat f)",
    "ls -- \"$x\" 2> f; y=$(cat f)",
    "(exec > f; echo \"$x\"); y=$(cat f)",
    "ln -sf -- \"$x\" link; y=$(readlink link)",
    "mkdir -p d; touch -- \"d/$x\"; y=$(ls d)",
    "exec 3<<E\n$x\nE\nread -r y <&3",
    "read -r a y <<E\n$x\nE",
    "OPTIND=1; getopts a: o -a \"$x\"; y=$OPTARG",
    "for a in 1 2; do y=$x; break; y=fixed; done",
    "y=$x; y=fixed & wait",
    "z=; for a in 1 2; do y=$z; z=$x; done",
    "f() { y=$1; return; y=fixed; }; f \"$x\"",
    "r() { if [ $# = 1 ]; then r a \"$1\"; else y=$2; fi; }; r \"$x\"",
    "eval 'y=$x'",
    "w=; trap 'y=$w' ERR; w=$x; y=fixed; false; trap - ERR",
    "w=; trap 'y=$w' USR1; w=$x; y=fixed; kill -USR1 $$",
    "y=$(w=; trap 'echo \"$w\"' EXIT; w=$x)",
    "set -E; w=; trap 'echo \"$w\"' ERR; w=$x; y=$(false; :); trap - ERR",
    "n=y; read -r \"$n\" <<E\n$x\nE",
    "[[ $x =~ (.*) ]]; y=${BASH_REMATCH[1]}",
    "echo \"$x\" > f; y=$(<f)",
    ": \"$x\"; y=$_",
    "n=x; y=${!n}",
    "declare -n ref=x; y=$ref",
    "printf -v y %s \"$x\"",
    "mapfile -t list <<< \"$x\"; y=${list[-1]}",
    "read -r y < <(echo \"$x\")",
    "declare -A m; m[$x]=1; for y in \"${!m[@]}\"; do :; done",
    "list=(a \"$x\"); y=${list[1]}",
    "y=${x:2}",
    "y=${x:?}",
    "l() { local v=$1; y=$v; }; l a; l \"$x\"",
    "s() { shift; y=$1; }; s a \"$x\"",
    "echo \"$x\" > f; for n in g f; do read -r y < \"$n\"; done",
    "y=$(printf '%5s' \"$x\")",
    "y=$(printf '%s%s' '' '' \"$x\")",
    "declare -A m; m[a]=$x; y=${m[a]}",
    "{ read -r y <&3; } 3<<E\n$x\nE",
    "y=$(echo \"$x\" | { cat /dev/fd/3; } 3<&0)",
];

/// Uses of `x` in which a value can act.
const RISKY_USES: &[&str] = &[
    "sh -c \"echo $x\"",
    "eval \"echo $x\"",
    "echo \"echo $x\" | sh",
    "echo \"echo $x\" > a.tmp; mv a.tmp a.sh; sh a.sh",
    "echo \"echo $x\" | dd of=a.sh; . ./a.sh",
    "X=$x awk 'BEGIN { print \"echo \" ENVIRON[\"X\"] > \"a.sh\" }'; sh a.sh",
    "echo \"$x\" | xargs -I{} sh -c 'echo {}'",
    "trap \"echo $x\" EXIT",
    "trap 'sort \"$x\" /dev/null' EXIT",
    "awk -W interactive \"BEGIN { print \\\"$x\\\" }\"",
    "sort \"$x\" /dev/null",
    "sort $x /dev/null",
    "echo \"$x\" | xargs sort /dev/null",
    "echo $((x + 1))",
    "n=x; echo $((n))",
    "PS4=\"+ $x\"; set -x; :",
    "[[ $x -gt 1 ]]",
    "c=(sh -c); c+=(\"echo $x\"); \"${c[@]}\"",
    "${c:-eval} echo \"$x\"",
    "c=echo; c=eval; $c echo \"$x\"",
    "s() { shift; \"$@\"; }; s a sort \"$x\" /dev/null",
    "c=(echo); c=(sh -c \"echo $x\"); \"${c[@]}\"",
    "set -- echo; set -- sort \"$x\" /dev/null; \"$@\"",
    "echo \"echo $x\" > >(sh); wait",
];

/// Uses of `x` that are safe whatever it holds.
const SAFE_USES: &[&str] = &[
    "echo \"got $x\"",
    "sort -- \"$x\" /dev/null",
    "sort \"./$x\" /dev/null",
    "grep -e \"$x\" /dev/null",
    "sh -c 'echo \"$1\"' sh \"$x\"",
    "[ \"$x\" = a ] || printf '%s\\n' \"$x\" > out",
];

/// Constructs that a step may stand in, at the `@`.
const CONTEXTS: &[&str] = &[
    "@",
    "@",
    "@",
    "if true; then\n@\nfi",
    "for i in 1; do\n@\ndone",
    "case a in a)\n@\n;; esac",
    "true && {\n@\n}",
];

const HOSTILE_VALUES: &[&str] = &[
    "a[$(>made)]",
    "a,a[$(>made)]\n$(>made)",
    "';>made;' \" > \"made",
    "\" > \"made",
    "-omade",
    "a,-omade",
    "a -omade",
    "a\n-omade",
    "a/-omade",
];

fn script(uses: &'static [&'static str]) -> impl Strategy<Value = String> {
    let step = |steps: &'static [&'static str]| {
        (select(CONTEXTS), select(steps)).prop_map(|(context, step)| context.replace('@', step))
    };
    let transfers = prop::collection::vec(step(TRANSFERS), 0..3);
    (select(SOURCES), transfers, step(uses)).prop_map(|(source, transfers, last)| {
        let middle: String = transfers.iter().map(|it| format!("{it}\nx=$y\n")).collect();
        format!("{source}\n{middle}{last}")
    })
}

fn with_value(mut tool: Tool, script: &str) -> Tool {
    if script.contains("$V") || script.contains("printenv") {
        tool = tool.env("V", "{{text}}");
    }
    if script.contains("# stdin") {
        tool = tool.stdin("{{text}}");
    }
    tool
}

/// Runs `script` with each hostile value in each shell that can. Returns the number of runs.
fn run_if_accepted(script: &str, shells: &[&str]) -> usize {
    let mut runs = 0;
    for &shell in shells {
        let tool = if shell == "bash" {
            bash(script)
        } else {
            sh(script)
        };
        let Ok(template) = with_value(tool, script).compile() else {
            continue;
        };
        for value in HOSTILE_VALUES {
            let values = arguments(&json!({ "text": value }));
            if let Ok(mut invocation) = template.render(&values, &Variables::new()) {
                invocation.argv[0] = shell.into();
                let (_, has_acted) = try_run(&invocation);
                assert!(!has_acted, "{value:?} acted under {shell} in:\n{script}");
                runs += 1;
            }
        }
    }
    runs
}

#[test]
fn no_value_acts_in_a_script_that_is_accepted() {
    let count = std::env::var("ATLAS_TEST_SCRIPTS").map_or(500, |it| it.parse().unwrap());
    let shells = shells();
    // Most risky scripts are refused, and so take little time.
    for (uses, count, min_percent) in [(RISKY_USES, count, 3), (SAFE_USES, count / 20, 75)] {
        let mut accepted = 0;
        let mut runs = 0;
        for script in samples(script(uses), count) {
            let script_runs = run_if_accepted(&script, &shells);
            accepted += usize::from(script_runs > 0);
            runs += script_runs;
        }
        let report = format!("{accepted} of {count} scripts were accepted, and ran {runs} times");
        writeln!(std::io::stderr(), "{report}").unwrap();
        assert!(accepted * 100 >= count * min_percent, "only {report}");
    }
}

#[test]
fn each_transfer_is_safe_before_code_and_before_an_option() {
    let shells = shells();
    let mut runs = 0;
    for transfer in TRANSFERS {
        for last in ["sh -c \"echo $y\"", "sort \"$y\" /dev/null", "echo $((y))"] {
            runs += run_if_accepted(&format!("x={{{{text}}}}\n{transfer}\n{last}"), &shells);
        }
    }
    assert!(runs >= 100, "only {runs} runs");
}

#[test]
fn a_programs_output_loads_before_an_option_and_is_guarded_when_called() {
    for transfer in [
        "y=$(basename -- \"$x\")",
        "y=$(X=$x awk 'BEGIN { print ENVIRON[\"X\"] }' | cut -d, -f2)",
        "ln -sf -- \"$x\" link; y=$(readlink link)",
        "mkdir -p d; touch -- \"d/$x\"; y=$(ls d)",
    ] {
        let tool = sh(&format!("x={{{{text}}}}\n{transfer}\nsort $y /dev/null"));
        for value in HOSTILE_VALUES.iter().filter(|it| it.contains("-o")) {
            let refusal = tool.render(&json!({ "text": value })).unwrap_err();
            assert!(refusal.contains("`-`"), "{transfer}: {refusal}");
        }
    }
}

/// Shows that the hostile values are able to act, when nothing checks the script.
#[test]
fn each_risky_use_lets_a_value_act_if_it_is_not_checked() {
    for risky in RISKY_USES {
        let acts = HOSTILE_VALUES.iter().any(|value| {
            let mut invocation = bash(":").render(&json!({})).unwrap();
            invocation.argv[2] = (*risky).into();
            invocation.env.push(("x".into(), (*value).into()));
            try_run(&invocation).1
        });
        assert!(acts, "{risky}");
    }
}
