//! Names a browser from its User-Agent header, so that the owner can tell sessions apart.

// The first match counts: Edge also claims to be Chrome, Chrome to be Safari, and Android to be Linux.
const BROWSERS: &[(&str, &str)] = &[
    ("Edg", "Edge"),
    ("Firefox", "Firefox"),
    ("FxiOS", "Firefox"),
    ("Chrome", "Chrome"),
    ("CriOS", "Chrome"),
    ("Safari", "Safari"),
];
const SYSTEMS: &[&str] = &["iPhone", "iPad", "Android", "Windows", "Mac", "Linux"];

pub fn describe(user_agent: &str) -> String {
    let browser = BROWSERS.iter().find(|(token, _)| user_agent.contains(token)).map_or("A browser", |(_, name)| name);
    match SYSTEMS.iter().find(|system| user_agent.contains(*system)) {
        Some(system) => format!("{browser} on {system}"),
        None => browser.to_owned(),
    }
}
