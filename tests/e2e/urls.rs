//! Values in URLs, queries and forms.

use serde_json::{Value, json};

use crate::assert_stopped;
use crate::http::requesting;
use crate::support::{Server, Site};

/// A site whose one step posts to this URL.
fn posting_to(server: &Server, url: &str) -> Site {
    Site::with_plan(&format!(
        "vars.prefix = 'v1/acme'
         grants.api = {{ http = '{}', methods = ['POST'] }}
         steps = [{{ id = 'a', uses = 'std.http', with = {{ url = '{url}', body = '' }}, grants = ['api'] }}]",
        server.url
    ))
}

#[track_caller]
fn path_for(url: &str, input: Value) -> String {
    let server = Server::agreeable();
    posting_to(&server, url).run(input).exits(0);
    server.paths().remove(0)
}

#[test]
fn a_value_cannot_change_the_route_or_the_query_around_it() {
    for (id, sent) in [
        (json!("7?x=1"), "7%3Fx%3D1"),
        (json!("7#"), "7%23"),
        (json!("a/b\\c"), "a%2Fb%5Cc"),
        (json!("%2e%2e"), "%252e%252e"),
        (json!("é 7\n"), "%C3%A9%207%0A"),
        (json!("..."), "..."),
        (json!(7), "7"),
    ] {
        let path = path_for("http://api.grant/invoices/${input}/remind", id);
        assert_eq!(path, format!("/invoices/{sent}/remind"));
    }
    let url = "http://api.grant/${vars.prefix}/list?cursor=${input.0}&q=${input.1}";
    assert_eq!(path_for(url, json!(["c+/=10&a", ""])), "/v1/acme/list?cursor=c%2B%2F%3D10%26a&q=");
}

#[test]
fn a_value_that_makes_an_empty_or_a_dot_segment_sends_nothing() {
    let server = Server::agreeable();
    for id in ["", ".", "..", "../accounts/9"] {
        let site = posting_to(&server, "http://api.grant/invoices/${input}/remind");
        site.run(json!(id)).exits(2).says("would lead to another route");

        site.edit_plan(
            "steps = [",
            "steps = [{ id = 'find', uses = 'std.echo', with = '${input}' }, ",
        );
        site.edit_plan("invoices/${input}", "invoices/${steps.find}");
        let failed = site.run(json!(id)).exits(1).says("`${steps.find}` gives the URL");
        assert_stopped(&failed.json(), "failed", "bad-input");
    }
    assert_eq!(server.count(), 0);
}

#[test]
fn a_whole_url_a_link_and_a_marked_reference_are_url_text() {
    let link = "/list?page=2&q=a%20b";
    assert_eq!(path_for("${input}", json!(format!("http://api.grant{link}"))), link);
    assert_eq!(path_for("http://api.grant${input}", json!(link)), link);
    assert_eq!(
        path_for("http://api.grant/repos/${+input}/x", json!("acme/app")),
        "/repos/acme/app/x"
    );
    assert_eq!(path_for("${+input}/x", json!("http://api.grant/base")), "/base/x");
}

#[test]
fn check_refuses_a_url_that_starts_with_data_and_names_the_fix() {
    let site = posting_to(&Server::agreeable(), "${input.base}/x");
    site.stepwell("check plan.toml").exits(2).says("plan.toml:3:").says("write ${+input.base}");
}

#[test]
fn any_input_whose_schema_calls_it_a_uri_is_encoded() {
    let site = Site::with_plan(
        "steps = [{ id = 'a', uses = 'std.agent', approve = true, with = { url = 'http://m.grant/${input}/chat', model = '${input}!', task = '' } }]",
    );
    let _run = site.start(json!("a/b"));
    site.await_status("waiting");
    let input = &site.show()["steps"][0]["input"];
    assert_eq!(
        (&input["url"], &input["model"]),
        (&json!("http://m.grant/a%2Fb/chat"), &json!("a/b!"))
    );
}

#[test]
fn query_and_form_encode_their_fields_in_order_and_keep_their_digits() {
    let server = Server::agreeable();
    let site = requesting(&format!("http = '{}'\nmethods = ['POST']", server.url));
    let fields = r#"{"z":"c+/= é&","id":20000000000000000001,"tag[]":["a",true],"no":null}"#;
    site.write(
        "input",
        format!(r#"{{"url":"http://api.grant/x?a=1","query":{fields},"form":{fields}}}"#),
    );
    site.stepwell("run plan.toml --input @input").exits(0);

    let encoded = "z=c%2B%2F%3D%20%C3%A9%26&id=20000000000000000001&tag%5B%5D=a&tag%5B%5D=true";
    let request = &server.requests()[0];
    assert_eq!((&*request.method, &*request.body), ("POST", encoded));
    assert_eq!(request.path, format!("/x?a=1&{encoded}"));
    assert_eq!(request.header("content-type"), Some("application/x-www-form-urlencoded"));

    site.run(json!({ "url": server.url, "form": {}, "json": 1 })).exits(2).says("form");
    site.run(json!({ "url": server.url, "query": { "a": { "b": 1 } } })).exits(2).says("query");
}
