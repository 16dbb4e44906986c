//! e2a's operations, under the names and with the arguments of its MCP server.

use std::sync::LazyLock;

use super::{
    Argument, Effect, Operation, Place, Shape, Toolset,
    argument::{choice, count, flag, integer, object, record, records, text, texts, time},
};

pub static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    let groups = [agent_tier, agents, reviews, domains, webhooks, events, templates, contacts, suppressions, account];
    groups.into_iter().flat_map(|group| group()).collect()
});

fn row(name: &'static str, route: &'static str, description: &'static str) -> Operation {
    let row = Operation::new(name, route, description);
    // e2a refuses every delete that lacks `confirm=DELETE`.
    if row.effect == Effect::Destroy { row.always_sending(Place::Query("confirm"), "DELETE") } else { row }
}

/// An operation that returns one page of a list. `items` is the list's name in the result.
fn list(name: &'static str, route: &'static str, items: &'static str, description: &'static str) -> Operation {
    let paging = [text("cursor").about("The `next_cursor` of the page before."), integer("limit", 1, 100)];
    row(name, route, description).takes(paging).shaped(Shape::Page(items))
}

fn idempotency_key() -> Argument {
    text("idempotency_key").at(Place::Header("Idempotency-Key")).about("Makes a repeat of this call harmless.")
}

fn if_match() -> Argument {
    text("if_match").at(Place::Header("If-Match")).about("An `etag`; the call fails if the record changed since.")
}

fn agent_tier() -> Vec<Operation> {
    vec![
        row("get_agent", "GET /agents/{email}", "Shows a mailbox's name, domain and state at the provider.")
            .offered_in(Toolset::Agent),
        list(
            "get_message_lifecycle",
            "GET /agents/{email}/messages/{message_id}/lifecycle",
            "transitions",
            "Lists the steps that a message went through at the provider.",
        )
        .offered_in(Toolset::Lifecycle),
        list("list_outreach_contacts", "GET /agents/{email}/contacts", "contacts", "Lists a mailbox's outreach.")
            .takes([text("stage"), flag("replied"), flag("suppressed")])
            .takes([time("next_action_before"), time("last_outbound_before")])
            .offered_in(Toolset::Outreach),
        row("get_outreach_contact", "GET /agents/{email}/contacts/{address}", "Shows the outreach to one contact.")
            .shaped(Shape::Tagged)
            .offered_in(Toolset::Outreach),
        row(
            "set_outreach_contact",
            "PUT /agents/{email}/contacts/{address}",
            "Starts or updates a contact's outreach.",
        )
        .takes([text("stage"), time("next_action_at").nullable().about("RFC 3339; an empty string clears it.")])
        .takes([object("metadata"), if_match()])
        .offered_in(Toolset::Outreach),
        row("delete_outreach_contact", "DELETE /agents/{email}/contacts/{address}", "Ends the outreach to a contact.")
            .offered_in(Toolset::Outreach),
        row("get_agent_metrics", "GET /agents/{email}/metrics", "Counts a mailbox's mail, by default over 30 days.")
            .takes([time("start"), time("end")])
            .offered_in(Toolset::Metrics),
    ]
}

fn agents() -> Vec<Operation> {
    const POLICIES: &[&str] = &["open", "allowlist", "domain"];
    const ACTIONS: &[&str] = &["flag", "review", "block"];
    const SENSITIVITIES: &[&str] = &["off", "low", "medium", "high"];
    vec![
        list("list_agents", "GET /agents", "agents", "Lists the account's mailboxes.")
            .takes([flag("deleted").about("List the trash instead.")]),
        row("create_agent", "POST /agents", "Creates a mailbox on the shared domain or on a verified one.")
            .takes([text("email").required(), text("name")])
            .adding_mailbox("email"),
        row("update_agent", "PATCH /agents/{email}", "Sets a mailbox's display name.").takes([text("name").required()]),
        row("delete_agent", "DELETE /agents/{email}", "Moves a mailbox to the provider's trash.")
            .needs_confirmation()
            .removing_mailboxes(),
        row("restore_agent", "POST /agents/{email}/restore", "Brings a mailbox back from the provider's trash.")
            .adding_mailbox("email"),
        row("get_protection", "GET /agents/{email}/protection", "Shows how the provider screens a mailbox's mail."),
        row("update_protection", "PUT /agents/{email}/protection", "Changes the given screening settings only.")
            .merging()
            .takes([
                choice("inbound_gate_policy", POLICIES).at(Place::Body("inbound.gate.policy")),
                texts("inbound_gate_allowlist").at(Place::Body("inbound.gate.allowlist")),
                choice("inbound_gate_action", ACTIONS).at(Place::Body("inbound.gate.action")),
                choice("inbound_scan_sensitivity", SENSITIVITIES).at(Place::Body("inbound.scan.sensitivity")),
                choice("outbound_gate_policy", POLICIES).at(Place::Body("outbound.gate.policy")),
                texts("outbound_gate_allowlist").at(Place::Body("outbound.gate.allowlist")),
                choice("outbound_gate_action", ACTIONS).at(Place::Body("outbound.gate.action")),
                choice("outbound_scan_sensitivity", SENSITIVITIES).at(Place::Body("outbound.scan.sensitivity")),
                count("holds_ttl_seconds").at(Place::Body("holds.ttl_seconds")),
                choice("holds_on_expiry", &["approve", "reject"]).at(Place::Body("holds.on_expiry")),
                flag("holds_suppress_notifications").at(Place::Body("holds.suppress_notifications")),
            ]),
    ]
}

fn reviews() -> Vec<Operation> {
    let file = [text("filename").required(), text("content_type").required(), text("data").required().about("Base64.")];
    vec![
        list("list_reviews", "GET /reviews", "reviews", "Lists the mail that the provider holds for review.")
            .showing_mail(),
        row("get_review", "GET /reviews/{message_id}", "Shows a held message.").showing_mail().shaped(Shape::Message),
        row("approve_review", "POST /reviews/{message_id}/approve", "Releases held mail; a draft may be edited first.")
            .takes([text("subject"), text("text"), text("html"), texts("to"), texts("cc"), texts("bcc")])
            .takes([records("attachments", file), idempotency_key()]),
        row("reject_review", "POST /reviews/{message_id}/reject", "Discards held mail.")
            .takes([text("reason")])
            .effect(Effect::Destroy),
    ]
}

fn domains() -> Vec<Operation> {
    vec![
        list("list_domains", "GET /domains", "domains", "Lists the account's domains."),
        row("get_domain", "GET /domains/{domain}", "Shows a domain's DNS records and verification state."),
        row("register_domain", "POST /domains", "Adds a domain, and returns the DNS records to publish.")
            .takes([text("domain").required()])
            .effect(Effect::Set),
        row("verify_domain", "POST /domains/{domain}/verify", "Checks a domain's DNS records now.").effect(Effect::Set),
        row("delete_domain", "DELETE /domains/{domain}", "Removes a domain for good.").needs_confirmation(),
    ]
}

fn webhooks() -> Vec<Operation> {
    let events = || texts("events").about("Event types, such as email.received.");
    let filters = || record("filters", [texts("agent_emails"), texts("conversation_ids"), texts("labels")]);
    vec![
        list("list_webhooks", "GET /webhooks", "webhooks", "Lists the webhooks that the provider calls."),
        row("get_webhook", "GET /webhooks/{id}", "Shows one webhook."),
        row("create_webhook", "POST /webhooks", "Adds a webhook. Its signing secret is shown this once.").takes([
            text("url").required(),
            events().required(),
            text("description"),
            filters(),
        ]),
        row("update_webhook", "PATCH /webhooks/{id}", "Changes a webhook. `events` and `filters` are replaced whole.")
            .takes([text("url"), events(), text("description"), filters(), flag("enabled")]),
        row("delete_webhook", "DELETE /webhooks/{id}", "Removes a webhook for good.").needs_confirmation(),
        row("rotate_webhook_secret", "POST /webhooks/{id}/rotate-secret", "Makes a new signing secret, shown once."),
        row("test_webhook", "POST /webhooks/{id}/test", "Sends a made-up event to a webhook.").takes([text("type")]),
        list("list_webhook_deliveries", "GET /webhooks/{id}/deliveries", "deliveries", "Lists a webhook's calls.")
            .takes([choice("status", &["pending", "delivered", "failed"])]),
    ]
}

fn events() -> Vec<Operation> {
    vec![
        list("list_events", "GET /events", "events", "Lists the account's events, newest first.")
            .showing_mail()
            .takes([text("type"), text("agent_email"), text("conversation_id"), text("message_id")])
            .takes([time("since"), time("until")]),
        row("get_event", "GET /events/{event_id}", "Shows one event and how its deliveries went.").showing_mail(),
        row("redeliver_event", "POST /events/{event_id}/redeliver", "Delivers an event to its webhooks again.")
            .takes([text("webhook_id").about("To this webhook only.")]),
    ]
}

fn templates() -> Vec<Operation> {
    let content = || [text("subject"), text("text"), text("html")];
    vec![
        list("list_templates", "GET /templates", "templates", "Lists the account's templates."),
        row("get_template", "GET /templates/{id}", "Shows a template's source."),
        row("create_template", "POST /templates", "Stores a template with {{variables}}, or copies a starter.")
            .takes([text("name"), text("alias"), text("from_starter").about("A starter's alias.")])
            .takes(content()),
        row("update_template", "PATCH /templates/{id}", "Changes a template. An empty `alias` or `html` removes it.")
            .takes([text("name"), text("alias")])
            .takes(content()),
        row("delete_template", "DELETE /templates/{id}", "Removes a template for good.").needs_confirmation(),
        row("validate_template", "POST /templates/validate", "Checks and renders template source, storing nothing.")
            .takes(content())
            .takes([object("test_data")])
            .effect(Effect::Read),
        list("list_starter_templates", "GET /starter-templates", "starter_templates", "Lists ready-made templates."),
        row("get_starter_template", "GET /starter-templates/{alias}", "Shows a starter's source and variables."),
    ]
}

fn contacts() -> Vec<Operation> {
    let details = || [text("display_name"), object("metadata")];
    let contact = || [&[text("address").required()], details().as_slice()].concat();
    vec![
        list("list_contacts", "GET /contacts", "contacts", "Lists the account's contacts.").takes([
            text("source"),
            text("import_batch_id"),
            time("created_after"),
            time("created_before"),
        ]),
        row("get_contact", "GET /contacts/{address}", "Shows one contact.").shaped(Shape::Tagged),
        row("create_contact", "POST /contacts", "Adds a contact.")
            .takes(contact())
            .takes([idempotency_key()])
            .effect(Effect::Set),
        row("update_contact", "PATCH /contacts/{address}", "Changes a contact. `metadata` is replaced whole.")
            .takes(details())
            .takes([if_match()]),
        row("delete_contact", "DELETE /contacts/{address}", "Removes a contact."),
        row("import_contacts", "POST /contacts/import", "Adds up to 1,000 contacts as one batch.").takes([
            records("contacts", contact()).required(),
            choice("on_conflict", &["merge", "skip"]),
            text("agent_email").about("Also start this mailbox's outreach to them."),
            text("stage"),
            idempotency_key(),
        ]),
        row("delete_contact_import", "DELETE /contacts/imports/{batch_id}", "Undoes an import."),
    ]
}

fn suppressions() -> Vec<Operation> {
    vec![
        list("list_suppressions", "GET /account/suppressions", "suppressions", "Lists whom the account may not mail."),
        row("delete_suppression", "DELETE /account/suppressions/{address}", "Lets the account mail an address again.")
            .needs_confirmation(),
        list(
            "list_agent_suppressions",
            "GET /agents/{email}/suppressions",
            "suppressions",
            "Lists whom one mailbox may not mail.",
        ),
        row("create_agent_suppression", "POST /agents/{email}/suppressions", "Bars a mailbox from mailing an address.")
            .takes([text("address").required(), text("reason")])
            .effect(Effect::Set),
        row(
            "delete_agent_suppression",
            "DELETE /agents/{email}/suppressions/{address}",
            "Lets a mailbox mail an address again.",
        )
        .needs_confirmation(),
    ]
}

fn account() -> Vec<Operation> {
    vec![
        list("list_api_keys", "GET /account/api-keys", "api_keys", "Lists the account's keys, without their secrets."),
        row("create_api_key", "POST /account/api-keys", "Mints a key for one mailbox. It is shown this once.")
            .takes([text("agent_email").required(), text("name"), time("expires_at")])
            .always_sending(Place::Body("scope"), "agent"),
        row("delete_api_key", "DELETE /account/api-keys/{id}", "Revokes a key.").needs_confirmation(),
        row("get_account_metrics", "GET /metrics", "Counts the account's mail, by default over 30 days.").takes([
            time("start"),
            time("end"),
            choice("bucket", &["day"]),
            choice("group_by", &["agent"]),
        ]),
        row(
            "get_sending_access_request",
            "GET /account/sending-access/request",
            "Shows the account's request to mail outside recipients.",
        ),
        row(
            "request_sending_access",
            "POST /account/sending-access/request",
            "Asks the provider's operator to let the account mail outside recipients.",
        )
        .takes([
            text("use_case").required(),
            text("recipients").required().about("Who they are, in words."),
            count("expected_daily_volume").required(),
        ]),
    ]
}
