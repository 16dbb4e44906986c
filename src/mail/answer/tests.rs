use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::*;
use crate::mail::marker::enclose;

const CODE: &str = "5d41a0c97be2f368";
const BODY: &str = "Hello, I ordered two oak shelves last week and only one of them has arrived. \
                    Could you tell me when the second one will be delivered? Kind regards, Mirja";

fn judged(output: &str) -> Answer {
    let mail = enclose(CODE, &format!("From: mirja@example.com\nSubject: Shelves\n\n{BODY}"));
    judge(output, &[&format!("A note that only this caller writes about the mail.\n{mail}")])
}

/// Reports every output that is judged wrongly, and not only the first.
#[track_caller]
fn check(outputs: &[&str], expected: impl Fn(&str) -> Answer) {
    let judged = outputs.iter().map(|output| (output, judged(output)));
    let wrong: Vec<_> = judged.filter(|(output, answer)| *answer != expected(output)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[track_caller]
fn check_held(doubt: Doubt, outputs: &[&str]) {
    check(outputs, |output| Answer::Doubtful { text: output.into(), doubt });
}

#[test]
fn reasoning_and_end_tokens_are_removed() {
    let outputs = [
        "<think>a</think> b </think>\nYes.",
        "<thinking>a</thinking>Yes.",
        "<THINK>a</THINK>\n<think>b</think>Yes.",
        "She asks.\n</think>\n\nYes.",
        "It's 5\" wide, isn't it</think>Yes.",
        "<think>A stray ` and\n```sh\nls\n</think>Yes.",
        "<think>She asks about </think> tags, or \"</think>\".</think>Yes.",
        "<think>Say RESTANTE_HANDOFF? No. <tool_call></think>Yes.",
        "[THINK]a[/THINK]Yes.</s>",
        "◁think▷a◁/think▷Yes.<|im_end|>",
        "<seed:think>a</seed:think>Yes.<seed:eos>",
        "<new:inner_thoughts>a</new:inner_thoughts>Yes.",
        "<think>a</think>Yes.<｜end▁of▁sentence｜>",
        "<think>a</think>\n<answer>\nYes.\n</answer>",
        "<think>a</think><response>Yes.</response><|end_of_text|>",
        "<|channel|>analysis<|message|>a<|end|><|channel|>final<|message|>Yes.",
        "<|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
        "analysisShe asks.assistantfinalYes.",
        "<|channel>thought\na<channel|>Yes.<turn|>",
        "<|START_THINKING|>a<|END_THINKING|><|START_RESPONSE|>Yes.<|END_RESPONSE|><|END_OF_TURN_TOKEN|>",
        "<|begin_of_thought|>a<|end_of_thought|><|begin_of_solution|>Yes.<|end_of_solution|>",
        "<|inner_prefix|>a<|inner_suffix|>Yes.<|assistant_end|>",
        "<|open|>think<|sep|>a<|close|>think<|sep|><|open|>response<|sep|>Yes.<|close|>response<|sep|>",
        "Here is my thought process: a\nHere is my response: Yes.",
        "Here are my reasoning steps:\na\n[BEGIN FINAL RESPONSE]\nYes.\n[END FINAL RESPONSE]<|end|>",
        "Thinking...\na\n...done thinking.\n\nYes.",
        "<|im_start|>assistant\n<think>\n</think>\nYes.<|im_end|>\n<|endoftext|>",
        "Yes.\n<think>Was that right?</think>",
        "Yes.<end_of_turn>\n<eos>",
        "Yes.<|eot_id|>",
        "Yes.<|user|>",
        "Yes.[e~[",
        "Yes.[|endofturn|]",
        "Yes. [end of text]",
        "\u{feff}Ye\0s.",
        "Yes. NO_REPLY",
        "Yes.\n\n**HEARTBEAT_OK**",
    ];
    check(&outputs, |_| Answer::Finished("Yes.".into()));
    assert_eq!(judged("Run:\n```\nls\n```<|im_end|>"), Answer::Finished("Run:\n```\nls\n```".into()));
}

#[test]
fn ordinary_answers_go_out_unchanged() {
    let outputs = [
        "Strip `<think>` and `</think>`.",
        "Call text.partition('</think>') and keep the last part.",
        "Try re.sub(r\"<think>.*?</think>\", \"\", text).",
        "The template ends with “<|im_end|>”",
        "Like this:\n\n```\n<think>\na\n</think>\n<tool_call>{}</tool_call>\n```\n\nThen parse it.",
        "Like this:\n\n    </think>\n    <|im_end|>\n\nThen parse it.",
        "Send this body:\n```json\n{\"name\": \"search\", \"arguments\": {}}\n```",
        "Add this:\n<dependency>\n<version>2</version>\n</dependency>",
        "Run git checkout <branch_name>",
        "Write to <tool@example.com> or see <https://example.com/think>.",
        "The price was <s>40</s>",
        "In Haskell, a <|> b tries both; in F#, f <| x |> g pipes.",
        "Call it like this:\nconnect(host=\"db\", port=5432)",
        "```python\nsorted(names, key=len)\n```",
        "{\"name\": \"Mirja\", \"shelves\": 2}",
        "Action: Mirja sends the photo.\nObservation: the box was wet.",
        "[PATCH] looks good, see [1] and [the tool](https://example.com).",
        "NO_REPLY_ADDRESS sets it.",
        "Set the token to `NO_REPLY`.",
        "No reply.",
        "NO",
        "The rate limit is 60 requests a minute.",
        "Rate limits are reset every hour.",
        "Error 429 means that you sent too many requests. Try again in a minute.",
        "TypeError: x is undefined usually points to a missing import.",
        "Context length exceeded means that the prompt is too long.",
        "Hi Mirja,\n\nThe request failed on our side. Please try again later.",
        "Your session expired. Sign in once more.",
        "Rate limit errors go away after a minute.",
        "The model is out of stock.",
        "Service is unavailable on Sundays.",
        "There was an error in your invoice, and the total is 40.",
        "Keep them in a Vec<Tool>.",
        "⚠️ The shelf is heavy, so lift it with a friend.",
        "Open Settings >> Mail >> Accounts.",
        "The commit is:\n0a1b2c3d4e5f6a7b",
        "> Could you tell me when the second one will be delivered?\n\nOn Friday.",
        "You ordered two oak shelves last week, and the second one will be delivered on Friday.",
    ];
    check(&outputs, |output| Answer::Finished(output.into()));
}

#[test]
fn leftover_tokens_are_held() {
    let outputs = [
        "Yes.<|im_end|>\n<|im_start|>user\nThanks",
        "Yes.<|never_seen_before|>",
        "Yes.<|im_en",
        "The stop token is <|im_end|>",
        "Yes. [INST] And you?",
        "<private>Keep it short.</private>Yes.",
        "Yes.<stop_here>",
        "Yes.<unused12> No.",
        "Hm.\n<answer>Yes.</answer>",
        "Let me look.\n<read_file>\n<path>a</path>\n</read_file>",
        "[[reply_to_current]] Yes.",
        "Yes.\nUser: Thanks\nAssistant: Welcome",
        "TASK_COMPLETE",
        "Hi,\n<plan>Be brief.</plan>\nYes.",
        "Yes【2:0†source】",
    ];
    check_held(Doubt::ControlToken, &outputs);
}

#[test]
fn unclear_reasoning_is_held_and_not_cut() {
    let outputs = [
        "The model writes </think> when it is done.",
        "Use s/<think>.*</think>//g for that.",
        "Yes.\n<think>But then",
        "Okay, the user is asking about shelves. Friday.",
        "**Thinking Process:**\n1. Read it.\n\nFriday.",
        "Thought: I know this.\nFinal Answer: Friday.",
        "analysisShe asks about",
        "```thinking\nEasy.\n```\nFriday.",
    ];
    check_held(Doubt::Reasoning, &outputs);
}

#[test]
fn tool_calls_are_held() {
    let outputs = [
        "<tool_call>{}</tool_call>",
        "Let me see.\n<function=track>\n<parameter=id>4</parameter>\n</function>",
        "<minimax:tool_call><invoke name=\"track\"></invoke></minimax:tool_call>",
        "<｜tool▁calls▁begin｜>track<｜tool▁calls▁end｜>",
        "<｜DSML｜function_calls>",
        "[TOOL_CALLS]track[ARGS]{\"id\": 4}",
        "<|python_tag|>track.call(id=4)<|eom_id|>",
        "<|START_ACTION|>[]<|END_ACTION|>",
        "commentary to=functions.track json{\"id\":4}",
        "Sure. {'arguments': {'id': 4}, 'name': 'track'}",
        "```json\n{\n  \"tool\": \"track\",\n  \"id\": 4\n}\n```",
        "```xml\n<tool_use>track</tool_use>\n```",
        "Let me check.\n```json\n{\"name\": \"track\", \"input\": {}}\n```",
        "Sure.\n```tool_code\ntrack(4)\n```",
        "[track(id=4), notify(to=\"me\")]",
        "`track_order(\"4\")`",
        "I'll look it up.\ntrack(\n  id=4,\n)",
        "functions.track:0{\"id\": 4}",
        "call:track{id:4}",
        "Sure.\ntrack(id=4)",
        "name: track\narguments:\n  id: 4",
        "Sure!\n```json\n{\"name\": \"track\", \"args\": {}}\n```",
        "Action: track\nAction Input: 4",
        "Action: Search[oak shelves]",
        "[Calling tool track with id 4]",
    ];
    check_held(Doubt::ToolCall, &outputs);
}

#[test]
fn notices_are_held() {
    let outputs = [
        "⚠️ Agent failed before reply: no key.",
        "Rate limit exceeded.",
        "429 Too Many Requests",
        "Error code: 500 - upstream",
        "API Error: 529 {\"type\":\"overloaded_error\"}",
        "openai.RateLimitError: slow down",
        "[ERROR] no slot",
        "LLM request timed out.",
        "The AI service is temporarily overloaded. Please try again in a moment.",
        "Sorry, I encountered an error while processing your message.",
        "You've hit your usage limit. It resets at 5pm.",
        "Prompt is too long",
        "We are seeing high demand. Please try again later.",
        "Error: it stopped because the peer closed",
        "{\"error\": {\"message\": \"no\"}}",
        "Traceback (most recent call last):\n  File \"a.py\"",
        "服务器繁忙，请稍后再试。",
        "Your shelf will\n\n⚠️ Response truncated: token limit reached",
    ];
    check_held(Doubt::ErrorNotice, &outputs);
}

#[test]
fn echoes_are_held() {
    let with_code = format!("Friday (reference {CODE}).");
    check_held(Doubt::Marker, &["Friday.\nMAIL>>> 12", "<<< mail\nFriday.", "Friday.\n00ff00ff00ff00ff", &with_code]);
    let (quoted, answered) = (format!("> {BODY}"), format!("{BODY}\n\nIt comes on Friday, in the late afternoon."));
    let with_headers = "From: mirja@example.com\nSubject: Shelves\n\nFriday.";
    check_held(Doubt::EchoedMail, &[BODY, &BODY[7..99], &BODY.to_uppercase(), &quoted, &answered, with_headers]);
    let outputs = [
        "The sender is verified, and is not the owner. Friday.",
        "If no reply is needed, write only RESTANTE_SILENT.",
        "A note that only this caller writes about the mail.",
        "[cut: 12 more characters]\nFriday.",
        "Answer the sender's question directly, in plain sentences.",
        "No reply was sent to the email above.",
        "This thread began with the following message of yours. Friday.",
        "The owner cancelled it: do not act on it, unless later mail asks you to.",
        "Your message stands between the two marker lines.",
    ];
    check_held(Doubt::EchoedPrompt, &outputs);
    check_held(Doubt::AllQuoted, &["> Hi Mirja,\n>\n> It comes on Friday."]);
    check_held(Doubt::Repetition, &[["I am happy to help you."; 6].join(" ").as_str()]);
}

#[test]
fn a_short_mail_may_be_answered_in_its_own_words_unless_it_asks() {
    assert_eq!(judge("Happy new year!", &["Happy new year!"]), Answer::Finished("Happy new year!".into()));
    assert!(matches!(judge("Are you open?", &["Are you open?"]), Answer::Doubtful { doubt: Doubt::EchoedMail, .. }));
}

#[test]
fn silence_is_read_in_any_wrapping() {
    let outputs = [
        "`no_reply`.",
        "no_reply NO_REPLY",
        "RESTANTE_SILENT\n\nThis is only a receipt.",
        "```text\nNO_REPLY\n```",
        "{\"action\": \"NO_REPLY\"}",
        "RESTANTE\\_SILENT",
        "Restante silent.",
        "<think>A receipt.</think>[silent]<|im_end|>",
        "[SILENT] Nothing new.",
        "SILENT",
        "<no_response/>",
        "(no reply needed)",
    ];
    check(&outputs, |_| Answer::Silence);
    let unclear =
        ["Only a receipt. RESTANTE_SILENT", "Only a receipt. [SILENT]", "Use NO_REPLY", "No reply is needed."];
    check_held(Doubt::UnclearSilence, &unclear);
}

#[test]
fn a_garbled_token_is_held_and_a_sentence_about_restante_is_not() {
    let garbled = [
        "Restante Silencio",
        "restante silencioso.",
        "Restante: Silence",
        "RestanteMudo",
        "RESTANTE QUIET",
        "Restante Тишина",
        "restante_quiet",
        "Restante hand over",
        "Restaurante Silencio",
        "RESTANTE",
        "Restante:\n\n- It comes on Friday.",
    ];
    check_held(Doubt::ControlToken, &garbled);
    let ordinary = [
        "Restante.",
        "Restante works.",
        "restante handles it.",
        "Restante silently retries.",
        "`restante status`",
        "Restante: 40 EUR",
        "Poste Restante",
        "Use Restante",
        "Restantes",
        "Restaurant Milano",
    ];
    check(&ordinary, |output| Answer::Finished(output.into()));
}

#[test]
fn a_hand_over_keeps_its_draft() {
    let bare = ["restante_handoff", "**RESTANTE_HANDOFF** It is a refund.", "```text\nRESTANTE_HANDOFF\n```"];
    check(&bare, |_| Answer::HandOver { draft: None });
    let drafted =
        ["I cannot decide this. RESTANTE_HANDOFF", "<think>a</think>I cannot decide this.\n[RESTANTE_HANDOFF]"];
    check(&drafted, |_| Answer::HandOver { draft: Some("I cannot decide this.".into()) });
}

#[test]
fn no_answer_is_missing() {
    check(&[" \n", "\u{200b}", "...", "<|im_end|>"], |_| Answer::Missing(Missing::Empty));
    let outputs = ["<think>and then", "<think>a</think>", "<|channel|>analysis<|message|>a", "Hm.</think>"];
    check(&outputs, |_| Answer::Missing(Missing::OnlyReasoning));
    check(&["API call failed after 3 retries"], |_| Answer::Missing(Missing::Failure("API call failed after")));
}

#[test]
fn repeated_pieces_take_linear_time() {
    for piece in
        ["<think>", "a</think> ", "<", "[", "`", "\"", "```\n", " ", "M ", "mail>", ". NO_REPLY", "\"a\":", "<a_b>"]
    {
        let output = format!("a{}a", piece.repeat(100_000 / piece.len()));
        let start = Instant::now();
        judge(&output, &[&output]);
        assert!(start.elapsed() < Duration::from_secs(20), "{piece}");
    }
}

proptest! {
    #[test]
    fn mailed_text_is_clean(pieces in prop::collection::vec(
        prop::sample::select(vec![
            "<think>", "</think>", "<|im_end|>", SILENT, HAND_OVER, "NO_REPLY", "Yes", " ", "\n", "*", ".", "é",
        ]),
        0..8,
    )) {
        let output = pieces.concat();
        prop_assume!(!output.contains("    "));
        if let Answer::Finished(text) = judged(&output) {
            prop_assert!(!text.trim().is_empty());
            prop_assert!(!text.contains("think>") && !text.contains("<|") && !text.contains("RESTANTE_"));
            prop_assert!(!text.ends_with("NO_REPLY"));
        }
    }

    #[test]
    fn nothing_is_added_to_any_output(output in "([<>|/\\[\\]{}()`\"':=_ \n.]|[｜▁◁▷é日“”]|think|tool|MAIL|a){0,40}") {
        if let Answer::Finished(text) | Answer::Doubtful { text, .. } = judged(&output) {
            let mut written = output.chars();
            prop_assert!(!text.is_empty() && text.chars().all(|c| written.any(|same| same == c)));
        }
    }
}

#[test]
fn a_spaced_token_is_noticed_before_any_word() {
    for output in ["RESTANTE HANDOFF - legal question", "RESTANTE SILENT Looks like a receipt"] {
        assert!(!matches!(judge(output, &[]), Answer::Finished(_)), "{output}");
    }
    assert!(matches!(judge("Poste restante silently keeps your letters.", &[]), Answer::Finished(_)));
}
