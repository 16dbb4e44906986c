//! The administration rows and their executor, below the tools: what is refused, what is sent, what comes back.

use std::{collections::BTreeSet, sync::Arc};

use axum::{Router, body::Bytes, extract::State, http::request::Parts};
use parking_lot::Mutex;
use restante::{
    config::Vendor::{self, E2a, Sendhq},
    provider::admin::{self, Kind, Operation, Place},
};
use serde_json::{Value, json};

use crate::contract::{self, request};

/// The routes that e2a added after the OpenAPI file that the rows are held against.
pub fn is_recent(operation: &Operation) -> bool {
    ["/contacts", "/metrics", "/lifecycle", "/sending-access"].iter().any(|part| operation.path.contains(part))
}

/// Runs one row against a server that gives `answer` to everything. Returns the requests and the result.
async fn exchange(vendor: Vendor, name: &str, arguments: Value, answer: Value) -> (Vec<(Parts, Bytes)>, Value) {
    type Seen = Arc<Mutex<Vec<(Parts, Bytes)>>>;
    let serve = move |State(seen): State<Seen>, parts: Parts, body: Bytes| async move {
        seen.lock().push((parts, body));
        ([("etag", "\"7\"")], answer.to_string())
    };
    let (seen, listener) = (Seen::default(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let provider = contract::open(vendor, &format!("http://{}", listener.local_addr().unwrap()), "key");
    let router = Router::new().fallback(serve).with_state(seen.clone());
    tokio::spawn(axum::serve(listener, router).into_future());
    let result =
        provider.administration().unwrap().administer(request(vendor, name, arguments).unwrap()).await.unwrap();
    (std::mem::take(&mut seen.lock()), result)
}

fn line((parts, body): &(Parts, Bytes)) -> String {
    format!("{} {} {}", parts.method, parts.uri, String::from_utf8_lossy(body)).trim_end().to_owned()
}

#[test]
fn bad_arguments_are_refused_with_their_name() {
    let cases = [
        (E2a, "get_domain", json!({}), "`domain` is required"),
        (E2a, "get_domain", json!({"domain": ".."}), "`domain`: \"..\" is not an id"),
        (E2a, "get_domain", json!({"domain": ""}), "is not an id"),
        (Sendhq, "get_template", json!({"template_id": "a/publish"}), "is not an id"),
        (E2a, "get_agent", json!({"email": "nobody"}), "not one email address"),
        (E2a, "delete_domain", json!({"domain": "example.com"}), "`confirm` is required"),
        (E2a, "delete_domain", json!({"domain": "example.com", "confirm": "true"}), "`confirm`: must be true"),
        (E2a, "delete_agent", json!({"email": "a@b.test", "confirm": true, "permanent": true}), "unknown argument"),
        (E2a, "create_api_key", json!({"agent_email": "a@b.test", "scope": "account"}), "unknown argument \"scope\""),
        (E2a, "list_agents", json!({"limit": 101}), "from 1 to 100"),
        (E2a, "list_events", json!({"since": "yesterday"}), "`since`: expected a time"),
        (E2a, "list_webhook_deliveries", json!({"id": "w", "status": "lost"}), "one of pending, delivered, failed"),
        (E2a, "update_webhook", json!({"id": "w"}), "at least one value"),
        (E2a, "import_contacts", json!({"contacts": [{"address": 1}]}), "`contacts`: item 0: `address`: expected"),
        (E2a, "approve_review", json!({"message_id": "m", "idempotency_key": "a\r\nb: c"}), "line break"),
    ];
    for (vendor, name, arguments, expected) in cases {
        let error = format!("{:#}", request(vendor, name, arguments).err().expect(name));
        assert!(error.contains(expected), "{name}: {error}");
    }
}

#[tokio::test]
async fn arguments_go_where_their_row_says() {
    let cases = [
        (E2a, "get_webhook", json!({"id": "a?b#c%2F"}), "GET /v1/webhooks/a%3Fb%23c%252F"),
        (E2a, "delete_api_key", json!({"id": "k", "confirm": true}), "DELETE /v1/account/api-keys/k?confirm=DELETE"),
        (E2a, "list_events", json!({"type": "a&b", "limit": 5, "since": null}), "GET /v1/events?limit=5&type=a%26b"),
        (E2a, "reject_review", json!({"message_id": "m"}), "POST /v1/reviews/m/reject {}"),
        (
            E2a,
            "create_api_key",
            json!({"agent_email": "a@b.test"}),
            r#"POST /v1/account/api-keys {"agent_email":"a@b.test","scope":"agent"}"#,
        ),
        (
            E2a,
            "set_outreach_contact",
            json!({"email": "a@b.test", "address": "c@d.test", "next_action_at": null}),
            r#"PUT /v1/agents/a%40b.test/contacts/c%40d.test {"next_action_at":null}"#,
        ),
        (
            Sendhq,
            "update_template_draft",
            json!({"template_id": "t", "revision": 2, "sample_data": {"first_name": "x"}}),
            r#"PUT /api/v1/templates/t/draft {"revision":2,"sampleData":{"first_name":"x"}}"#,
        ),
    ];
    for (vendor, name, arguments, expected) in cases {
        let (seen, _) = exchange(vendor, name, arguments, json!({"items": []})).await;
        assert_eq!(seen.iter().map(line).collect::<Vec<_>>(), [expected]);
    }
}

#[tokio::test]
async fn results_are_shaped_as_the_vendors_shape_them() {
    let pagination = json!({"offset": 1, "limit": 1, "returned": 1, "total": 3, "has_more": true, "next_offset": 2});
    let cases = [
        (E2a, "list_domains", json!({}), json!({"items": null, "next_cursor": null}), json!({"domains": []})),
        (
            E2a,
            "list_api_keys",
            json!({}),
            json!({"items": [1], "next_cursor": "c"}),
            json!({"api_keys": [1], "next_cursor": "c"}),
        ),
        (
            E2a,
            "get_contact",
            json!({"address": "a"}),
            json!({"address": "a"}),
            json!({"address": "a", "etag": "\"7\""}),
        ),
        (
            E2a,
            "get_review",
            json!({"message_id": "m"}),
            json!({"raw_message": "x", "parsed": {"text": "t"}, "created_at": "c"}),
            json!({"text": "t", "received_at": "c"}),
        ),
        (
            Sendhq,
            "list_domains",
            json!({"offset": 1, "limit": 1}),
            json!({"data": [1, 2, 3], "count": 3}),
            json!({"data": [2], "count": 1, "pagination": pagination}),
        ),
        (
            Sendhq,
            "download_attachment",
            json!({"attachment_id": "a"}),
            json!(7),
            json!({"size_bytes": 1, "content_base64": "Nw=="}),
        ),
    ];
    for (vendor, name, arguments, answer, expected) in cases {
        assert_eq!(exchange(vendor, name, arguments, answer).await.1, expected, "{name}");
    }
}

#[tokio::test]
async fn a_change_to_protection_keeps_the_other_settings() {
    let mut settings = json!({"inbound": {"gate": {"policy": "open", "action": "block"}}, "holds": {"ttl_seconds": 9}});
    let change = json!({"email": "a@b.test", "inbound_gate_policy": "domain"});
    let (seen, _) = exchange(E2a, "update_protection", change, settings.clone()).await;
    settings["inbound"]["gate"]["policy"] = "domain".into();
    let path = "/v1/agents/a%40b.test/protection";
    assert_eq!(seen.iter().map(line).collect::<Vec<_>>(), [format!("GET {path}"), format!("PUT {path} {settings}")]);
}

#[test]
fn the_docs_map_every_name_of_both_vendors() {
    let docs = include_str!("../../docs/administration.md");
    for (vendor, heading, total) in [(E2a, "## e2a's 80 tools", 80), (Sendhq, "## SendHQ's 59 tools", 59)] {
        let section = docs.split_once(heading).unwrap().1.split("\n## ").next().unwrap();
        let names = |cell: &'static str| cell.split('`').skip(1).step_by(2);
        let rows = section.lines().filter(|line| line.starts_with("| `")).map(|line| line.split('|').collect());
        let rows: Vec<Vec<&str>> = rows.collect();
        let theirs: BTreeSet<_> = rows.iter().flat_map(|row| names(row[1])).collect();
        let same: Vec<_> = rows.iter().filter(|row| row[2].trim() == "same").flat_map(|row| names(row[1])).collect();
        assert_eq!(theirs.len(), total, "{vendor}");
        for operation in admin::operations(vendor) {
            assert!(same.contains(&operation.name), "{} is not in the docs", operation.name);
        }
    }
}

#[test]
#[ignore = "needs e2a's OpenAPI file, named in TEST_E2A_OPENAPI"]
fn the_e2a_rows_match_the_openapi_file() {
    let text = std::fs::read_to_string(std::env::var_os("TEST_E2A_OPENAPI").expect("set TEST_E2A_OPENAPI")).unwrap();
    let api = Api(serde_saphyr::from_str(&text).unwrap());
    for operation in admin::operations(E2a) {
        match api.route(operation) {
            Some(route) => api.check(operation, route),
            None => assert!(is_recent(operation), "{} has no route", operation.name),
        }
    }
}

struct Api(Value);

impl Api {
    fn route(&self, operation: &Operation) -> Option<&Value> {
        let outline = |path: &str| path.split(['{', '}']).step_by(2).collect::<Vec<_>>().join("*");
        let wanted = outline(&format!("/v1{}", operation.path));
        let (_, methods) = self.0["paths"].as_object()?.iter().find(|(path, _)| outline(path) == wanted)?;
        methods.get(operation.method.as_str().to_lowercase())
    }

    fn resolve<'a>(&'a self, schema: &'a Value) -> &'a Value {
        schema["$ref"].as_str().map_or(schema, |target| self.0.pointer(&target[1..]).unwrap())
    }

    fn check(&self, operation: &Operation, route: &Value) {
        let parameters = route["parameters"].as_array().map_or(&[][..], Vec::as_slice);
        let body = self.resolve(&route["requestBody"]["content"]["application/json"]["schema"]);
        let parameter = |at: &str, name: &str| {
            let found = parameters.iter().find(|parameter| parameter["in"] == at && parameter["name"] == name);
            found.map_or(&Value::Null, |parameter| &parameter["schema"])
        };
        let optional = operation.arguments.iter().map(|argument| (argument.place, &argument.kind, argument.required));
        let sent: Vec<_> = optional.chain(operation.fixed.iter().map(|(at, _)| (*at, &Kind::Text, true))).collect();
        for (place, kind, _) in &sent {
            let schema = match place {
                Place::Query(name) => parameter("query", name),
                Place::Header(name) => parameter("header", name),
                Place::Body(name) => name.split('.').fold(body, |outer, name| self.resolve(&outer["properties"][name])),
                _ => continue,
            };
            assert!(self.admits(schema, kind), "{}: {place:?} is not {schema}", operation.name);
        }

        let always_sent = |wanted: &dyn Fn(Place) -> bool| sent.iter().any(|&(at, _, always)| always && wanted(at));
        for parameter in parameters.iter().filter(|parameter| parameter["required"] == true) {
            let is_sent = always_sent(&|at| matches!(at, Place::Query(name) if parameter["name"] == name));
            assert!(is_sent || parameter["in"] == "path", "{} lacks {parameter}", operation.name);
        }
        for field in body["required"].as_array().into_iter().flatten().filter(|_| operation.method != "PUT") {
            assert!(always_sent(&|at| matches!(at, Place::Body(name) if field == name)), "{}: {field}", operation.name);
        }
    }

    fn admits(&self, schema: &Value, kind: &Kind) -> bool {
        let schema = self.resolve(schema);
        let is = |name: &str| schema["type"] == name || schema["type"][0] == name;
        match kind {
            Kind::Text | Kind::Segment | Kind::Mailbox | Kind::Time => is("string"),
            Kind::Flag | Kind::Confirmation => is("boolean"),
            Kind::Integer { min, max } => {
                is("integer") && schema["minimum"] == *min && schema["maximum"].as_u64().is_none_or(|top| top == *max)
            }
            Kind::Choice(choices) => schema["enum"] == json!(choices),
            Kind::List(item) => is("array") && self.admits(&schema["items"], item),
            Kind::Record(fields) => {
                fields.iter().all(|field| self.admits(&schema["properties"][field.name], &field.kind))
            }
            Kind::Object => is("object"),
        }
    }
}
