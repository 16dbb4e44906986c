// Errors in the owner's words. The daemon's own messages are written for programs and for the command line.

/** For each code: what happened, and what to do. Where the first is null, the daemon's message is kept. */
const WORDING = {
  unreachable: ["The daemon does not answer", "Check that restante is running and that this device is online."],
  wrong_host: ["The daemon does not accept this address", "Add its name to `hosts` under `[console]` in the config."],
  message_not_pending: [
    "Nothing was done, because this has changed or was decided elsewhere",
    "Look at it again before you decide.",
  ],
  already_answered: [
    "This was not sent, because the mail has another reply by now",
    "Reject this draft. To add something, write a reply in the thread.",
  ],
  not_found: ["This is no longer here", "It may have been deleted, or dealt with elsewhere."],
  no_route: ["No route can take this mail", "Check the routes in the config, or write a reply yourself."],
  body_pending: ["This mail is still being fetched", "Try again in a moment."],
  invalid_cursor: ["The list has changed", "Reload the page."],
  failed: ["The provider refused the mail, so it was not sent", "Pending shows why, and can try again."],
  unknown_outcome: ["The mail may or may not have gone out", "See Pending before you send it again."],
  invalid_request: [null, ""],
  invalid_filter: [null, ""],
  invalid_recipient: [null, ""],
  internal_error: [null, "If this happens again, run `restante doctor` where the daemon runs."],
};

export class Failure extends Error {
  constructor({ code, message, remedy }) {
    const [ownMessage, ownRemedy] = WORDING[code] ?? [];
    super(ownMessage ?? message);
    Object.assign(this, { code, remedy: ownRemedy ?? remedy });
  }
}
