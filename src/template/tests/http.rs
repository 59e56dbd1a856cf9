//! Tools that are HTTP requests.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::support::{arguments, inputs};
use crate::template::{HttpRequest, HttpSource, HttpTemplate, Variables};
use crate::types::arguments::Arguments;

/// Compiles an `http` table. An error is the message with its advice.
pub fn compile(table: &Value) -> Result<HttpTemplate, String> {
    let headers: Option<IndexMap<String, String>> =
        serde_json::from_value(table["headers"].clone()).unwrap();
    let no_query = Map::new();
    let source = HttpSource {
        url: table["url"].as_str().unwrap_or("${API}/a"),
        method: table["method"].as_str(),
        query: table["query"].as_object().unwrap_or(&no_query),
        form: table["form"].as_object(),
        multipart: table["multipart"].as_object(),
        json: table.get("json"),
        headers: &headers.unwrap_or_default(),
    };
    HttpTemplate::compile(&source, &inputs())
        .map_err(|error| format!("{}; {}", error.message, error.advice))
}

/// Renders a request, with `${API}` and `${KEY}` set.
pub fn render(table: &Value, values: &Value) -> Result<HttpRequest, String> {
    let variables = Variables::from([
        ("API".into(), "https://api.test/v1/".into()),
        ("KEY".into(), "k&y".into()),
    ]);
    compile(table)
        .unwrap()
        .render(&arguments(values), &variables)
}

#[test]
fn a_request_is_filled_with_or_without_its_variables() {
    let table = json!({
        "url": "${API}/users/{{text}}?a=1#top",
        "method": "put",
        "query": { "key": "${KEY}", "tag": "{{list}}", "gone": "a {{maybe}}", "page": 2 },
        "json": { "n": "{{n}}", "to": ["Dear {{text}}", "{{maybe}}"], "gone": "{{maybe}}" },
        "headers": { "Authorization": "Bearer ${KEY}", "X-Gone": "{{maybe}}" },
    });
    let values = json!({ "text": "${KEY}/é", "list": ["x", "y+z"], "n": 3.0 });
    insta::assert_json_snapshot!(render(&table, &values).unwrap(), @r#"
    {
      "method": "PUT",
      "url": "https://api.test/v1/users/%24%7BKEY%7D%2F%C3%A9?a=1&key=k%26y&tag=x&tag=y%2Bz&page=2#top",
      "headers": [
        [
          "Authorization",
          "Bearer k&y"
        ],
        [
          "Content-Type",
          "application/json"
        ]
      ],
      "body": "{\"n\":3,\"to\":[\"Dear ${KEY}/é\"]}"
    }
    "#);

    let template = compile(&table).unwrap();
    let shown = template
        .render(&arguments(&json!({ "text": "a" })), &Variables::new())
        .unwrap();
    assert_eq!(shown.url, "${API}/users/a?a=1&key=${KEY}&page=2#top");
    assert_eq!(shown.headers[0].1, "Bearer ${KEY}");
    assert_eq!(template.variables(), ["API", "KEY"]);
    assert_eq!(template.hosts(), ["$API"]);
}

#[test]
fn a_form_nests_and_numbers_keep_their_spelling() {
    let values = r#"{"object": {"b": [{"c": 1.10}, null, "x"], "big": 12345678901234567890123}}"#;
    let request = |table: Value| {
        let values = Arguments::parse(values).unwrap();
        compile(&table)
            .unwrap()
            .render(&values, &Variables::new())
            .unwrap()
    };
    let form = request(json!({ "form": { "a": "{{object}}", "items": [{ "id": 7 }] } }));
    assert_eq!(form.method, "POST");
    assert_eq!(form.headers[0].1, "application/x-www-form-urlencoded");
    assert_eq!(
        form.body.unwrap().replace("%5B", "[").replace("%5D", "]"),
        "a[b][0][c]=1.10&a[b][1]=x&a[big]=12345678901234567890123&items[0][id]=7"
    );
    assert_eq!(
        request(json!({ "json": "{{object}}" })).body.unwrap(),
        r#"{"b":[{"c":1.10},null,"x"],"big":12345678901234567890123}"#
    );
    let absent = request(json!({ "json": "{{maybe}}" }));
    assert_eq!((absent.body, absent.headers), (None, Vec::new()));
}

#[test]
fn null_is_sent_only_if_the_schema_takes_it_and_a_given_content_type_stands() {
    let table = json!({
        "json": { "a": "{{nullable}}", "b": "{{maybe}}" },
        "headers": { "content-type": "application/merge-patch+json" },
    });
    let request = render(&table, &json!({ "nullable": null, "maybe": null })).unwrap();
    assert_eq!(request.body.unwrap(), r#"{"a":null}"#);
    assert_eq!(request.headers.len(), 1);
}

#[test]
fn no_placeholder_stands_where_it_could_choose_the_server() {
    for url in [
        "{{text}}",
        "{{text}}://a.test/",
        "http://{{text}}/a",
        "http:///{{text}}",
        "http://a.test{{text}}",
        "http://a.test:{{n}}/",
        "${API}{{text}}",
        "${SCHEME}://{{text}}/",
    ] {
        let refusal = compile(&json!({ "url": url })).unwrap_err();
        assert!(refusal.contains("choose the server"), "{url}: {refusal}");
    }
    let template = compile(&json!({ "url": "${API}/{{text}}" })).unwrap();
    for address in ["", "http:", "https:/", "http://", "a.test", "file:///a"] {
        let variables = Variables::from([("API".into(), address.into())]);
        let told = template.render(&arguments(&json!({ "text": "b.test" })), &variables);
        assert!(
            told.unwrap_err().contains("`${API}` is not an address"),
            "{address}"
        );
    }
}

#[test]
fn mistakes_in_the_table_are_refused() {
    let refused = |table: Value, words: &str| {
        let refusal = compile(&table).unwrap_err();
        assert!(refusal.contains(words), "{table}: {refusal}");
    };
    refused(json!({ "url": "ftp://a.test/" }), "not a web address");
    refused(json!({ "url": "$API/a" }), "${API}");
    refused(json!({ "headers": { "A": "Bearer $TOKEN" } }), "${TOKEN}");
    refused(
        json!({ "query": { "q": "{{maybe}} {{text}}" } }),
        "`default`",
    );
    refused(json!({ "url": "${API}/{{maybe}}" }), "`query`");
    refused(json!({ "method": "{{text}}" }), "not an HTTP method");
    refused(json!({ "form": {}, "json": {} }), "only one body");
    refused(json!({ "json": "{\"a\": \"{{text}}\"}" }), "as a table");
    refused(json!({ "query": { "{{text}}": "a" } }), "`object`");
    refused(json!({ "headers": { "A B": "c" } }), "header's name");
    refused(
        json!({ "headers": { "Host": "{{text}}" } }),
        "no placeholder",
    );
}

#[test]
fn values_that_would_change_the_request_are_refused() {
    let refused = |table: Value, values: Value, words: &str| {
        let told = render(&table, &values).unwrap_err();
        assert!(told.contains(words), "{table}: {told}");
    };
    let path = || json!({ "url": "${API}/a/{{text}}" });
    refused(path(), json!({ "text": ".." }), "segment");
    refused(path(), json!({ "text": "" }), "empty");
    refused(
        json!({ "url": "${API}/{{text|urlpath}}" }),
        json!({ "text": "a/../b" }),
        "segment",
    );
    refused(
        json!({ "headers": { "A": "{{text}}" } }),
        json!({ "text": "a\nb" }),
        "line break",
    );
    refused(
        json!({ "headers": { "Cookie": "a={{text}}" } }),
        json!({ "text": "; b=c" }),
        "`;`",
    );
    refused(
        json!({ "query": { "a": "{{object}}" } }),
        json!({ "object": { "b][c": 1 } }),
        "`[`",
    );
}

#[test]
fn what_is_unlikely_to_be_meant_gets_a_warning() {
    let table = json!({
        "json": { "query": "user(id: $ID)", "variables": "{{*}}" },
    });
    insta::assert_snapshot!(compile(&table).unwrap().warnings(&inputs()).join("\n"), @r"
    `$ID` in `json` is passed on as written; for the variable, write `${ID}`
    ");
}
