// Buttons that change which threads and senders the agent answers.

import { action, confirmed, toast } from "./actions.js";
import { call } from "./api.js";
import { el } from "./dom.js";
import { advice } from "./parts.js";

export function threadControls(thread, senders) {
  const button = (tool, label, outcome) =>
    action("button", { "data-guard": `${tool} ${thread}` }, label, async () => {
      await call(tool, { thread });
      toast("good", outcome);
    });
  return el(
    "details.steering",
    el("summary", "Who answers this thread"),
    el(
      "div.buttons",
      button("pause", "Take it over", "The thread is held. New mail in it waits for you."),
      button("resume", "Give it to the agent", "The thread is not held, so the agent gets its mail."),
      senders.map((address) => forgetButton("button", ["Stop answering ", el("bdi", address)], address)),
    ),
  );
}

export function forgetButton(selector, label, address, place = "thread") {
  const attributes = { "data-guard": `forget ${place} ${address}`, title: `Forget ${address}` };
  return action(selector, attributes, label, async () => {
    const effect = el("p", "Their mail will be held, in old threads too, unless the config allows them.");
    if (!(await confirmed(`Forget ${address}?`, "Forget them", effect))) return;
    const { done } = await call("forget_sender", { address }).catch((error) => {
      if (error.code === "not_found") return { done: `${address} was not allowed by you, or is forgotten already` };
      throw error;
    });
    toast("info", advice(`${done}.`));
  });
}

/** Ends the turn in which the agent works on the message `id`. */
export function cancelButton(id) {
  return action("button", { "data-key": `cancel ${id}`, "data-guard": `cancel ${id}` }, "Cancel this turn", async () => {
    await call("cancel", { message_id: id });
    toast("good", "Cancelled. What the agent had done by then is not undone.");
  });
}
