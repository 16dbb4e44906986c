//! Claude Code and Codex, played by scripts that print what the real programs print.

use serde_json::{Value, json};

use crate::support::*;

/// It logs its arguments and prompt, and then runs the next of the scripts that `then` has written.
const PROGRAM: &str =
    r#"echo "$*" >> "$HOME/calls"; run=$(($(wc -l < "$HOME/calls"))); cat > "$HOME/prompt-$run"; . "$HOME/run-$run""#;

fn world(command: &str, runs: &[&str]) -> World {
    let mut world = World::new();
    world.program(command.split(' ').next().unwrap(), PROGRAM);
    world.write("shop/README", "");
    for (number, script) in (1..).zip(runs) {
        world.write(&format!("run-{number}"), script);
    }
    world.start_with(&["--exec", command, "--directory", "~/shop", "--allow", CUSTOMER]);
    world
}

fn prints(lines: &[Value]) -> String {
    format!("cat <<'END'\n{}\nEND\n", lines.iter().map(Value::to_string).collect::<Vec<_>>().join("\n"))
}

fn claude_says(text: &str, session: &str, denials: Value) -> String {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5});
    prints(&[
        json!({"type": "result", "subtype": "success", "is_error": false, "result": text, "session_id": session, "usage": usage, "permission_denials": denials}),
    ])
}

fn codex_says(text: &str, session: &str, work: Value) -> String {
    let item = |item| json!({"type": "item.completed", "item": item});
    prints(&[
        json!({"type": "thread.started", "thread_id": session}),
        item(json!({"type": "error", "message": "a mere warning"})),
        item(json!({"type": "agent_message", "text": "Let me look."})),
        item(work),
        item(json!({"type": "agent_message", "text": text})),
        json!({"type": "turn.completed", "usage": {"input_tokens": 100, "cached_input_tokens": 90, "output_tokens": 5}}),
    ])
}

#[test]
fn a_session_is_continued_for_its_sender_and_rebuilt_when_it_is_gone() {
    type Says = fn(&str, &str, Value) -> String;
    let claude = [
        "--permission-mode acceptEdits -p --output-format json",
        "--permission-mode acceptEdits -p --output-format json --resume ID",
    ];
    let codex = ["exec -s workspace-write --json -", "exec -s workspace-write resume ID --json -"];
    for (command, says, gone, [new, resumed]) in [
        (
            "claude --permission-mode acceptEdits",
            claude_says as Says,
            "No conversation found with session ID: a-1",
            claude,
        ),
        ("codex -s workspace-write", codex_says, "Error: no rollout found for thread id a-1", codex),
    ] {
        let say = |text, session| says(text, session, json!([]));
        let gone = format!("echo '{gone}' >&2; exit 1");
        let world = world(
            command,
            &[
                &say("One.", "a-1"),
                &say("Two.", "a-1"),
                &say("Hers.", "b-1"),
                &gone,
                &say("Three.", "c-1"),
                &say("Four.", "c-1"),
            ],
        );
        for (from, text) in [
            (OWNER, "First task"),
            (OWNER, "Second task"),
            (CUSTOMER, "Her task"),
            (OWNER, "Third task"),
            (OWNER, "Fourth task"),
        ] {
            assert_eq!(world.decide(in_thread(from, &[], text)).1, "answered", "{command}: {text}");
        }
        assert_eq!(
            world.sent(5).iter().map(|sent| sent.text.as_str()).collect::<Vec<_>>(),
            ["One.", "Two.", "Hers.", "Three.", "Four."]
        );
        let resume = |id| resumed.replace("ID", id);
        assert_eq!(
            world.read("calls").lines().collect::<Vec<_>>(),
            [new, &resume("a-1"), new, &resume("a-1"), new, &resume("c-1")]
        );
        assert_eq!(
            [2, 3, 5].map(|run| world.read(&format!("prompt-{run}")).contains("First task")),
            [false, false, true]
        );
        assert_eq!(world.json(&["report"])["model"]["input_tokens"], 500);
    }
}

#[test]
fn codex_reports_a_sessions_total_and_each_turn_is_counted_once() {
    let first = codex_says("One.", "a", json!([]));
    let world = world("codex", &[&first, &first.replace("\"input_tokens\":100", "\"input_tokens\":250")]);
    for text in ["First", "Second"] {
        world.decide(in_thread(OWNER, &[], text));
    }
    assert_eq!(world.json(&["report"])["model"]["input_tokens"], 250);
}

#[test]
fn an_error_is_never_mailed_as_an_answer() {
    let api_error =
        prints(&[json!({"type": "result", "subtype": "success", "is_error": true, "result": "Credit is low"})]);
    let out_of_turns =
        prints(&[json!({"type": "result", "subtype": "error_max_turns", "errors": ["Reached the limit"]})]);
    let failed = prints(&[
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Let me look."}}),
        json!({"type": "turn.failed", "error": {"message": "Quota exceeded"}}),
    ]);
    let unfinished =
        prints(&[json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Let me look."}})]);
    for (command, runs, causes) in [
        ("claude", [api_error, out_of_turns], ["Credit is low", "Reached the limit"]),
        ("codex", [failed, unfinished], ["Quota exceeded", "no finished answer"]),
    ] {
        let world = world(command, &[&runs[0], &runs[1]]);
        for cause in causes {
            let (id, outcome) = world.decide(mail(CUSTOMER, "Task", "x"));
            assert!(
                outcome == "parked/attempt_failed" && world.why(&id).to_string().contains(cause),
                "{}",
                world.why(&id)
            );
        }
        world.sent(0);
    }
}

#[test]
fn a_denied_permission_is_told_to_the_owner_alone() {
    let by_claude = claude_says("Done.", "a", json!([{"tool_name": "Bash", "tool_input": {"command": "npm test"}}]));
    let by_codex =
        codex_says("Done.", "a", json!({"type": "command_execution", "command": "npm test", "status": "declined"}));
    for (command, run) in [("claude", by_claude), ("codex", by_codex)] {
        let world = world(command, &[&run, &run]);
        world.decide(mail(OWNER, "Mine", "x"));
        world.decide(mail(CUSTOMER, "Hers", "x"));
        for sent in world.sent(3) {
            assert_eq!(
                sent.text.contains("denied a permission") && sent.text.contains("npm test"),
                sent.to == [OWNER],
                "{sent:?}"
            );
        }
    }
}

#[test]
fn claude_code_takes_no_file_mention_or_slash_command_from_mail() {
    let world = world("claude", &[&claude_says("No.", "a", json!([]))]);
    world.decide(mail(OWNER, "@.env", "/cost\n@README and (@\"my file\") for ann@example.org"));
    let prompt = world.read("prompt-1");
    assert!(prompt.starts_with("You handle") && prompt.contains("Subject: \\@.env"), "{prompt}");
    assert!(prompt.contains("\\@README and (\\@\"my file\") for ann@example.org"), "{prompt}");
}

#[test]
fn files_pass_through_a_folder_in_the_directory_that_is_gone_afterwards() {
    let copy = r#"path=$(sed -n 's/.*saved at //p' "$HOME/prompt-1"); echo "$path" > "$HOME/path"; cp "$path" "$RESTANTE_ATTACH_DIR/copy.csv"; "#;
    let run = copy.to_owned() + &claude_says("Here.", "a", json!([]));
    let world = world("claude", &[&run, &run]);
    world.decide(with_files(&[("q.csv", "text/csv", "a,b")]));
    world.decide(raw_mail(OWNER, &["References: <files@test>"], "Once more."));
    for sent in world.sent(2) {
        assert_eq!(restante::mail::parsed::contents(&sent.raw)[0].1, b"a,b");
    }
    assert!(world.read("path").starts_with(world.path("shop/.restante-").to_str().unwrap()), "{}", world.read("path"));
    assert_eq!(std::fs::read_dir(world.path("shop")).unwrap().count(), 1);
}

#[test]
fn a_session_is_shown_a_reply_only_if_it_is_not_its_own() {
    let run = claude_says("It is 40.", "a", json!([]));
    let world = world("claude", &[&run, &run, &run]);
    world.decide(in_thread(CUSTOMER, &[], "Price?"));
    let (second, _) = world.decide(in_thread(CUSTOMER, &[], "Sure?"));
    world.ok(&["reply", &second, "--text", "No, it is 99."]);
    world.decide(in_thread(CUSTOMER, &[], "I take it."));
    assert!(!world.read("prompt-2").contains("It is 40.") && world.read("prompt-3").contains("No, it is 99."));
}

#[test]
fn a_session_is_not_given_mail_again_that_got_no_reply() {
    let runs = ["RESTANTE_SILENT", "RESTANTE_SILENT", "Done."].map(|text| claude_says(text, "a", json!([])));
    let world = world("claude", &runs.each_ref().map(String::as_str));
    let tasks = ["First task", "Second task", "Third task"];
    for (run, task) in (1..).zip(tasks) {
        world.decide(in_thread(OWNER, &[], task));
        let prompt = world.read(&format!("prompt-{run}"));
        assert_eq!(Vec::from_iter(tasks.into_iter().filter(|task| prompt.contains(task))), [task]);
    }
}

#[test]
fn the_tokens_of_a_failed_run_are_counted() {
    let usage = json!({"input_tokens": 70, "output_tokens": 5});
    let world = world("claude", &[&prints(&[json!({"type": "result", "subtype": "error_max_turns", "usage": usage})])]);
    assert_eq!(world.decide(mail(OWNER, "Task", "x")).1, "parked/attempt_failed");
    assert_eq!(world.json(&["report"])["model"]["input_tokens"], 70);
}
