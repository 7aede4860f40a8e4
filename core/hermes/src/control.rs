//! What a gateway answers on its control socket.

use serde_json::{Value, json};
use statekeep_core::profile::ProfileName;

const VERBS: [&str; 4] =
    ["identify", "migrate-profile-identity", "purge-profile-identity", "rescan-profiles"];

/// A program that owns a root's routes, usually in a [`RoutingIndex`](statekeep_core::profile::RoutingIndex).
///
/// Each method must have saved its change before it returns. An error's text goes to the caller.
pub trait GatewayHost: Send + 'static {
    /// Gives the routes of `old` to `new`. Returns how many moved.
    fn migrate(&mut self, old: &ProfileName, new: &ProfileName) -> Result<usize, String>;

    /// Drops the routes of `name`. Returns how many there were.
    fn purge(&mut self, name: &ProfileName) -> Result<usize, String>;

    /// Serves exactly the `live` profiles from now on, and closes the store of any other.
    fn serve(&mut self, live: &[ProfileName]) -> Result<(), String>;
}

/// What an answer depends on, besides the request.
#[derive(Clone, Debug)]
pub struct Gateway {
    /// Its process id.
    pub pid: u32,
    /// The root that it serves.
    pub root: String,
    /// That root's live profiles, or why they cannot be listed.
    pub live: Result<Vec<ProfileName>, String>,
}

/// The answer to a request, or to a line that is none. It never passes on a request for the routes
/// of a live profile.
pub fn respond(
    request: &Result<Value, String>,
    gateway: &Gateway,
    host: &mut impl GatewayHost,
) -> Value {
    let mut answer = match request {
        Ok(request) => answer(request, gateway, host),
        Err(error) => json!({ "ok": false, "error": format!("bad request: {error}") }),
    };
    answer["protocol"] = 1.into();
    if let Some(id) = request.as_ref().ok().and_then(|request| request.get("id")) {
        answer["id"] = id.clone();
    }
    answer
}

fn answer(request: &Value, gateway: &Gateway, host: &mut impl GatewayHost) -> Value {
    let name = |key: &str| {
        let text = request["params"][key].as_str().unwrap_or_default();
        text.parse::<ProfileName>().map_err(|error| error.to_string())
    };
    let dead = |key: &str| match name(key)? {
        name if gateway.live.as_ref()?.contains(&name) => Err(format!("{name} is a live profile")),
        name => Ok(name),
    };
    let result = match request["verb"].as_str().unwrap_or_default() {
        "identify" => Ok(json!({
            "protocol": 1,
            "kind": "hermes-gateway",
            "pid": gateway.pid,
            "hermes_home": gateway.root,
            "profile": "default",
        })),
        "migrate-profile-identity" => dead("old")
            .and_then(|old| host.migrate(&old, &name("new")?))
            .map(|moved| json!({ "ok": true, "rekeyed": moved })),
        "purge-profile-identity" => dead("name")
            .and_then(|name| host.purge(&name))
            .map(|dropped| json!({ "ok": true, "dropped": dropped })),
        "rescan-profiles" => gateway.live.clone().and_then(|live| {
            host.serve(&live).map(|()| json!({ "multiplex": true, "served_profiles": live }))
        }),
        verb => {
            let error = format!("unknown verb: {verb:?}");
            return json!({ "ok": false, "error": error, "supported_verbs": VERBS });
        }
    };
    json!({ "ok": true, "result": result.unwrap_or_else(|why| json!({ "ok": false, "error": why })) })
}
