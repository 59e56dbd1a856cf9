//! `import`, from a document to tools that run.

use serde_json::json;

use crate::real::Daemon;
use crate::support::{Project, Reply, Server, calls};

const SHOP: &str = "openapi: 3.1.0
info: {title: Shop}
paths:
  /orders/{id}:
    get:
      operationId: orders/get
      description: |
        Read an order.
        It may be closed.
      parameters: [{name: id, in: path, schema: {type: integer}}]
";

const SERVICE: &str = r#"
from typing import Annotated, Literal

from fastapi import Depends, FastAPI, Form, HTTPException, Query
from fastapi.security import APIKeyHeader
from pydantic import BaseModel

def signed_in(key: Annotated[str, Depends(APIKeyHeader(name="X-Key"))]):
    if key != "madeup-4f1c9a27":
        raise HTTPException(401)

app = FastAPI(title="Notes", dependencies=[Depends(signed_in)])

class Note(BaseModel):
    title: str
    state: Literal["open", "done"] | None = "open"
    replies: list["Note"] = []

@app.put("/notes/{title}", operation_id="save")
def save(title: str, note: Note):
    return {"was": title, "set": note.model_dump(exclude_unset=True)}

@app.get("/notes", operation_id="find")
def find(tag: Annotated[list[str] | None, Query()] = None, limit: int = 10):
    return [tag, limit]

@app.post("/votes", operation_id="vote")
def vote(stars: Annotated[int, Form(le=5)], comment: Annotated[str, Form()]):
    return [stars, comment]
"#;

/// Imports `source` as the project's tools file, and checks it.
fn install(project: Project, source: &str) -> Project {
    let imported = project.run(&format!("import {source}")).exits(0);
    let path = project.write("imported.toml", imported.out);
    let project = project.with("ATLAS_TOOLS", path.display());
    project.run("check").exits(0);
    project
}

#[test]
fn an_imported_tool_asks_and_then_calls_the_api() {
    let project = Project::empty().with("SHOP_LOGIN", "madeup-4f1c9a27");
    let api = Server::start();
    api.state().catalog = Reply::of("an order");
    project.write("api.yaml", SHOP);
    let header = "'Authorization: Bearer ${SHOP_LOGIN}'";
    let source = format!(
        "openapi api.yaml --base-url {} --header {header}",
        api.url()
    );
    let project = install(project, &source);

    let wanted = [("orders_get", json!({ "id": 7 }))];
    project.server.replies([calls(&wanted)]);
    project.run("ask go").exits(5);
    assert!(api.state().seen.is_empty());
    assert_eq!(project.told_of(&wanted), ["an order"]);
    let request = api.state().seen[0].clone();
    assert_eq!(request.path, "/v1/orders/7");
    assert_eq!(request.headers["authorization"], "Bearer madeup-4f1c9a27");
}

#[test]
fn an_imported_server_gets_its_secret_from_the_environment() {
    let project = Project::empty().with("SHOP_TOKEN", "madeup-4f1c9a27");
    project.write(
        "served.toml",
        "[tools.size]\ndescription = 'The size'\ncommand = 'printf %s \"$SHOP_TOKEN\" | wc -c'",
    );
    let server = json!({
        "command": "atlas-tools",
        "args": ["serve", "--yes", "--tools", "served.toml"],
        "env": { "SHOP_TOKEN": "the-old-one" },
    });
    project.write(
        "host.json",
        json!({ "mcpServers": { "shop": server } }).to_string(),
    );
    let project = install(project, "mcp host.json");
    assert!(!project.read("imported.toml").contains("the-old-one"));
    assert_eq!(project.run("run shop_size").exits(0).out.trim(), "15");
}

#[test]
#[ignore = "needs fastapi, python-multipart and uvicorn"]
fn imported_tools_call_a_fastapi_service() {
    let project = Project::empty();
    project.write("service.py", SERVICE);
    let service = Daemon::start(|port| {
        let mut command = project.command("python3");
        command.args(["-m", "uvicorn", "service:app", "--port", &port.to_string()]);
        command
    });
    let project = project
        .with("NOTES_URL", format!("http://127.0.0.1:{}", service.port))
        .with("NOTES_KEY", "madeup-4f1c9a27");
    project
        .shell("curl -fsSO \"$NOTES_URL/openapi.json\"")
        .exits(0);
    let project = install(project, "openapi openapi.json");

    let replies = json!([{ "title": "b", "replies": [{ "title": "c" }] }]);
    let note =
        json!({ "title": "a b?#é", "body_title": "{{x}}", "state": null, "replies": replies });
    let told = project.told_of(&[
        ("save", note),
        ("find", json!({ "tag": ["a&b", "c"] })),
        ("vote", json!({ "stars": 5, "comment": "1 + 1 = 2" })),
    ]);
    insta::assert_snapshot!(told.join("\n"), @r#"
    {"was":"a b?#é","set":{"title":"{{x}}","state":null,"replies":[{"title":"b","replies":[{"title":"c"}]}]}}
    [["a&b","c"],10]
    [5,"1 + 1 = 2"]
    "#);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_tools() {
    let project = Project::empty();
    let clean = project.pipe("import openapi -", SHOP).exits(0).out;
    assert!(clean.contains("[tools.orders_get]"), "{clean}");
    let windows = format!("\u{feff}\r\n{}", SHOP.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.into_bytes(), utf16] {
        project.write("api.yaml", bytes);
        project.run("import openapi api.yaml").prints(&clean);
    }
}

#[test]
fn only_chooses_among_many_operations() {
    let mut document = SHOP.to_owned();
    for number in 0..128 {
        document.push_str(&format!("  /{number}: {{get: {{}}}}\n"));
    }
    let few = Project::empty().pipe("import openapi - --only get_1?,orders_*", document);
    assert_eq!(few.out.matches("read_only = true").count(), 11);
}

#[test]
fn imported_bodies_are_sent_as_the_document_says() {
    let document = "openapi: 3.1.0
paths:
  /open:
    post:
      operationId: open
      requestBody: {content: {application/json: {schema:
        {properties: {a: {type: string}}, additionalProperties: {type: integer}}}}}
  /form:
    post:
      operationId: form
      requestBody: {content: {application/x-www-form-urlencoded: {
        encoding: {ids: {contentType: application/json}, flat: {explode: true}},
        schema: {properties: {meta: {type: object}, ids: {type: array, items: {type: integer}},
                              flat: {properties: {size: {type: integer}}}}}}}}
  /upload:
    post:
      operationId: upload
      requestBody: {content: {application/json: {}, multipart/form-data: {schema: {properties:
        {meta: {type: object}, scans: {type: array, items: {contentMediaType: image/png}}}}}}}
";
    let api = Server::start();
    api.replies([Reply::of("ok")]);
    let project = Project::empty().with("API_URL", api.url());
    project.write(
        "api.toml",
        project.pipe("import openapi -", document).exits(0).out,
    );
    project.write("a.txt", "page one");
    for call in [
        r#"open body={"a":"x","b":2}"#,
        r#"form meta={"k":1} ids=1 ids=2 size=3"#,
        r#"upload meta={"k":1} scans=a.txt"#,
    ] {
        project.run(&format!("run -t api.toml {call}")).exits(0);
    }
    let seen = &api.state().seen;
    assert_eq!(seen[0].text, r#"{"a":"x","b":2}"#);
    assert_eq!(
        seen[1].text,
        "meta=%7B%22k%22%3A1%7D&ids=%5B1%2C2%5D&size=3"
    );
    for part in [
        "application/json\r\n\r\n{\"k\":1}\r\n",
        "\r\n\r\npage one\r\n",
    ] {
        assert!(seen[2].text.contains(part), "{}", seen[2].text);
    }
}

#[test]
fn an_address_or_a_huge_file_is_refused() {
    let project = Project::empty();
    let address = project.server.url();
    project
        .run(&format!("import openapi {address}/openapi.json"))
        .fails(2, &["nothing is fetched"]);
    assert!(project.server.state().seen.is_empty());
    let huge = std::fs::File::create(project.folder.join("huge.json")).unwrap();
    huge.set_len((64 << 20) + 1).unwrap();
    project
        .run("import openapi huge.json")
        .fails(2, &["64 MiB"]);
}

/// A document whose one operation takes a body of the schema at `reference`.
fn referring_to(reference: &str) -> String {
    let body = json!({ "name": "body", "in": "body", "schema": { "$ref": reference } });
    json!({ "swagger": "2.0", "paths": { "/a": { "post": { "parameters": [body] } } } }).to_string()
}

#[test]
fn references_are_followed_through_files_that_refer_to_each_other() {
    let project = Project::empty();
    project.write(
        "api/main.json",
        referring_to("my%20parts/order.yaml#/Order"),
    );
    project.write(
        "api/my parts/order.yaml",
        "Order: {properties: {sku: {$ref: '../sku.json'}, next: {$ref: '#/Order'}}}\n\
         Unused: {$ref: missing.yaml}",
    );
    project.write("api/sku.json", r#"{"description": "From afar"}"#);
    let ran = project.run("import openapi api/main.json").exits(0);
    assert!(ran.out.contains("From afar") && ran.out.contains("next"));
    project
        .pipe("import openapi -", referring_to("api/sku.json"))
        .fails(2, &["has no folder"]);
}

#[test]
fn a_reference_stays_in_the_folder_of_the_document() {
    let project = Project::empty();
    let absolute = project.write("outside.json", "{}");
    project.write("api-2/near.json", "{}");
    project.write("api/onward.json", r#"{"$ref": "../outside.json"}"#);
    project.write("api/loop.yaml", "$ref: loop.yaml#/gone");
    project.write("api/bad.json", "{");
    project
        .shell("ln -s ../outside.json api/link.json; mkfifo api/pipe")
        .exits(0);
    for (reference, cause) in [
        ("../outside.json", "outside the document's folder"),
        ("link.json", "outside the document's folder"),
        ("%2E%2E/outside.json", "outside the document's folder"),
        ("../api-2/near.json", "outside the document's folder"),
        ("onward.json", "outside the document's folder"),
        (absolute.to_str().unwrap(), "outside the document's folder"),
        ("pipe", "not a regular file"),
        ("bad.json", "not valid JSON"),
        ("missing.json", "missing.json"),
        ("loop.yaml", "leads nowhere: loop.yaml#/gone"),
    ] {
        project.write("api/main.json", referring_to(reference));
        project
            .run("import openapi api/main.json")
            .fails(2, &[cause]);
    }
}

/// Writes `main.json`, which refers to the `earlier` files, and then to one that its tool needs.
fn write_document_after(project: &Project, earlier: &[String]) {
    let references = Vec::from_iter(earlier.iter().map(|name| json!({ "$ref": name })));
    let body = json!({ "name": "body", "in": "body", "schema": { "$ref": "needed.json" } });
    let document = json!({
        "swagger": "2.0",
        "x-earlier": references,
        "paths": { "/a": { "post": { "parameters": [body] } } },
    });
    project.write("needed.json", "{}");
    project.write("main.json", document.to_string());
}

#[test]
fn references_reach_at_most_5000_files() {
    let project = Project::empty();
    let names = Vec::from_iter((0..5000).map(|number| format!("parts/{number}.json")));
    for name in &names {
        project.write(name, "{}");
    }
    write_document_after(&project, &names[1..]);
    project.run("import openapi main.json").exits(0);
    write_document_after(&project, &names);
    project
        .run("import openapi main.json")
        .fails(2, &["needed.json", "more than 5000 files"]);
}

#[test]
fn the_files_of_references_share_a_limit_of_bytes() {
    let project = Project::empty();
    let path = project.write("large.json", "{}");
    let large = std::fs::File::options().write(true).open(path).unwrap();
    let earlier = ["large.json".to_owned()];
    // The needed file takes two bytes.
    large.set_len((64 << 20) - 2).unwrap();
    write_document_after(&project, &earlier);
    project.run("import openapi main.json").exits(0);
    large.set_len((64 << 20) - 1).unwrap();
    project
        .run("import openapi main.json")
        .fails(2, &["needed.json", "64 MiB"]);
}

#[test]
fn the_files_of_references_share_a_limit_of_values() {
    let project = Project::empty();
    // With the object and the array, that leaves no room for another value.
    let items = vec!["0"; 4_000_000 - 2].join(",");
    project.write("many.json", format!(r#"{{"items": [{items}]}}"#));
    write_document_after(&project, &["many.json".to_owned()]);
    project
        .run("import openapi main.json")
        .fails(2, &["needed.json", "4,000,000 values"]);
}
