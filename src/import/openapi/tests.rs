use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{Options, convert};

const HEAD: &str =
    "openapi: 3.0\ninfo: {title: The Shop API}\nservers: [{url: 'https://x.test/'}]\n";

/// The tools file and the warnings for a document that ends in `yaml`.
fn imported(yaml: &str) -> String {
    let imported = convert(&format!("{HEAD}{yaml}"), &Options::default()).unwrap();
    let mut text = imported.toml;
    for warning in imported.warnings {
        text.push_str(&format!("! {warning}\n"));
    }
    text
}

fn tools(document: &Value, options: &Options) -> Value {
    let imported = convert(&document.to_string(), options).unwrap();
    toml::from_str::<Value>(&imported.toml).unwrap()["tools"].take()
}

fn names(tools: &Value) -> Vec<&String> {
    tools.as_object().unwrap().keys().collect()
}

/// A document whose one operation, `t`, takes a body of the schema `S0`.
fn with_body(schemas: Value) -> Value {
    let content = json!({ "*/*": { "schema": { "$ref": "#/components/schemas/S0" } } });
    let operation = json!({ "operationId": "t", "requestBody": { "content": content } });
    json!({
        "openapi": "3.1.0",
        "paths": { "/a": { "post": operation } },
        "components": { "schemas": schemas },
    })
}

fn refusal(source: &str, options: &Options) -> String {
    convert(source, options).unwrap_err().in_full()
}

#[test]
fn parameters_and_body_fields_become_inputs() {
    assert_snapshot!(imported(
        r##"
paths:
  /orders/{id}:
    parameters:
      - {name: id, in: path, description: The order, schema: {type: string}}
      - {name: lang, in: query, schema: {type: integer}}
    patch:
      operationId: orders/update
      summary: Change an order
      parameters:
        - {name: lang, in: query, schema: {enum: [en, no], default: en}}
        - {name: X-Version, in: header, required: true, schema: {type: string, default: "2"}}
        - name: "page[size]"
          in: query
          schema: {type: integer, minimum: 0, exclusiveMinimum: true}
        - {name: fields, in: query, explode: false, schema: {type: array, items: {enum: [a, b]}}}
        - {name: theme, in: cookie}
      requestBody: {$ref: "#/components/requestBodies/Order"}
      responses: {200: {$ref: "elsewhere.yaml"}}
components:
  requestBodies:
    Order:
      content:
        application/xml: {}
        application/json:
          schema:
            allOf:
              - {required: [id, made], properties: {id: {type: integer}, made: {readOnly: true}}}
              - properties:
                  note: {type: string, nullable: true, pattern: "(", example: x}
                  state: {type: string, enum: [open, null], nullable: true}
                  extra: {}
"##
    ), @r#"
    # Imported from OpenAPI: The Shop API

    [tools.orders_update]
    description = "Change an order"

    [tools.orders_update.inputs]
    id = "The order"
    lang = { type = "string", enum = ["en", "no"], optional = true, description = '(default: "en")' }
    X-Version = { type = "string", default = "2" }
    page_size = { type = "integer", exclusiveMinimum = 0, optional = true }
    fields = { type = "string", optional = true, description = 'Separate values with commas. Choose from ["a","b"].' }
    body_id = { type = "integer" }
    note = { type = ["string", "null"], optional = true }
    state = { anyOf = [{ type = "string", enum = ["open"] }, { type = "null" }], optional = true }
    extra = { type = ["string", "number", "boolean", "object", "array"], items = {}, optional = true }

    [tools.orders_update.http]
    method = "PATCH"
    url = "https://x.test/orders/{{id}}"
    json = { id = "{{body_id}}", note = "{{note}}", state = "{{state}}", extra = "{{extra}}" }
    query = { lang = "{{lang}}", "page[size]" = "{{page_size}}", fields = "{{fields}}" }
    headers = { X-Version = "{{X-Version}}" }
    ! orders_update goes without the cookie parameter `theme`
    "#);
}

#[test]
fn forms_nest_and_an_empty_body_is_not_sent() {
    assert_snapshot!(imported(
        r#"
security: [{password: []}, {token: []}]
components:
  securitySchemes: {password: {type: http, scheme: basic}, token: {type: http, scheme: Bearer}}
paths:
  /charges:
    get:
      security: [{password: []}]
      requestBody:
        content:
          application/x-www-form-urlencoded: {schema: {additionalProperties: false, properties: {}}}
    post:
      requestBody:
        content:
          application/x-www-form-urlencoded:
            encoding: {expand: {style: deepObject}, lines: {style: deepObject}}
            schema:
              properties:
                expand: {type: array, items: {type: string}}
                lines: {anyOf: [{type: array, items: {type: object}}, {type: string, enum: [""]}]}
    put:
      requestBody: {content: {application/xml: {}}}
"#
    ), @r#"
    # Imported from OpenAPI: The Shop API
    # To use it, set SHOP_CREDENTIALS to `user:password` in base64.
    # To use it, set SHOP_TOKEN to a bearer token.

    [tools.get_charges]
    description = "GET /charges"
    read_only = true

    [tools.get_charges.http]
    method = "GET"
    url = "https://x.test/charges"
    headers = { Authorization = "Basic ${SHOP_CREDENTIALS}" }

    [tools.post_charges]
    description = "POST /charges"

    [tools.post_charges.inputs]
    expand = { type = "array", items = { type = "string" }, optional = true }
    lines = { anyOf = [{ type = "array", items = { type = "object" } }, { type = "string", enum = [""] }], optional = true }

    [tools.post_charges.http]
    method = "POST"
    url = "https://x.test/charges"
    form = { "expand[]" = "{{expand}}", lines = "{{lines}}" }
    headers = { Authorization = "Bearer ${SHOP_TOKEN}" }
    ! put_charges is left out: the body of type application/xml is neither JSON nor a form
    "#);
}

#[test]
fn braces_in_a_document_stay_text() {
    assert_snapshot!(imported(
        r#"
paths:
  /${HOME}/{{x}}/${id}/{forgotten}:
    get:
      operationId: t
      description: "Use {{x}} or ${HOME}\e[2J"
      parameters:
        - {name: id, in: path}
        - {name: "{{y}}", in: query}
        - {name: api_key, in: query, required: true}
"#
    ), @r#"
    # Imported from OpenAPI: The Shop API
    # To use it, set SHOP_API_KEY to the whole value of `api_key`.

    [tools.t]
    description = "Use {{x}} or ${HOME}⟨ESC⟩[2J"
    read_only = true

    [tools.t.inputs]
    id = { type = "string" }
    forgotten = { type = "string" }

    [tools.t.http]
    method = "GET"
    url = "https://x.test/$%7BHOME%7D/%7B%7Bx%7D%7D/%24{{id}}/{{forgotten}}"
    query = { api_key = "${SHOP_API_KEY}" }
    ! t goes without the field `{{y}}`
    "#);
}

#[test]
fn branches_of_a_body_are_merged() {
    let document = with_body(json!({ "S0": { "oneOf": [
        {
            "required": ["kind", "a"],
            "properties": { "kind": { "const": "a" }, "a": { "type": "string" } },
        },
        { "required": ["kind"], "properties": { "kind": { "const": "b" } } },
    ] } }));
    assert_eq!(
        tools(&document, &Options::default())["t"]["inputs"],
        json!({
            "kind": { "anyOf": [
                { "type": "string", "enum": ["a"] },
                { "type": "string", "enum": ["b"] },
            ] },
            "a": { "type": "string", "optional": true },
        })
    );
}

#[test]
fn a_body_that_is_no_object_is_one_input() {
    let document = with_body(json!({ "S0": { "type": "array", "items": { "type": "integer" } } }));
    assert_eq!(
        tools(&document, &Options::default())["t"]["http"],
        json!({ "method": "POST", "url": "${API_URL}/a", "json": "{{body}}" })
    );
}

#[test]
fn a_cycle_is_cut() {
    let to_itself = json!({ "$ref": "#/components/schemas/S0" });
    let schema = json!({ "allOf": [to_itself], "properties": { "next": to_itself } });
    assert_eq!(
        tools(&with_body(json!({ "S0": schema })), &Options::default())["t"]["inputs"]["next"],
        json!({
            "type": "object",
            "properties": { "next": { "type": "object" } },
            "optional": true,
        })
    );
}

#[test]
fn a_schema_that_multiplies_is_cut_to_fit() {
    for keyword in ["properties", "anyOf"] {
        let mut schemas = json!({ "S30": { "type": "string" } });
        for level in 0..30 {
            let next = json!({ "$ref": format!("#/components/schemas/S{}", level + 1) });
            let fields: Value = (0..20).map(|n| (format!("f{n}"), next.clone())).collect();
            schemas[format!("S{level}")] = if keyword == "anyOf" && level > 0 {
                json!({ "anyOf": vec![next; 20] })
            } else {
                json!({ "description": "word ".repeat(200), "properties": fields })
            };
        }
        let tool = &tools(&with_body(schemas), &Options::default())["t"];
        assert_eq!(names(&tool["inputs"]).len(), 20);
        assert!(tool["inputs"].to_string().len() < 15 * 1024);
    }
}

#[test]
fn optional_inputs_give_way_last() {
    let fields: Value = (0..2000).map(|n| (format!("f{n}"), json!({}))).collect();
    let document = with_body(json!({ "S0": { "required": ["f1999"], "properties": fields } }));
    let tool = &tools(&document, &Options::default())["t"];
    assert!(tool["inputs"].to_string().len() < 15 * 1024);
    assert_eq!(tool["http"]["json"]["f1999"], "{{f1999}}");
    assert_eq!(
        names(&tool["inputs"]).len(),
        names(&tool["http"]["json"]).len()
    );
}

#[test]
fn names_are_mended_and_do_not_depend_on_only() {
    let long = "x".repeat(70);
    let document = json!({ "openapi": "3.1.0", "paths": { "/a/{b}": {
        "get": { "operationId": "a/b" },
        "put": { "operationId": "a_b" },
        "post": { "operationId": format!("{long}1") },
        "patch": { "operationId": format!("{long}2") },
        "delete": {},
    } } });
    let all = tools(&document, &Options::default());
    assert_snapshot!(format!("{:#?}", names(&all)), @r#"
    [
        "a_b_a5c38a",
        "a_b",
        "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx_8ffdf6",
        "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx_cfd224",
        "delete_a_b",
    ]
    "#);
    let options = Options {
        only: vec!["a/b_*".into()],
        ..Options::default()
    };
    assert_eq!(names(&tools(&document, &options)), names(&all)[..1]);
}

#[test]
fn options_replace_the_server_and_the_credentials() {
    let mut document = with_body(json!({ "S0": { "additionalProperties": false } }));
    document["security"] = json!([{ "key": [] }]);
    document["components"]["securitySchemes"] =
        json!({ "key": { "type": "apiKey", "in": "header", "name": "x-key" } });
    let options = Options {
        base_url: Some("http://localhost:1/v2/".into()),
        headers: vec!["X-Key: ${MINE}".into()],
        ..Options::default()
    };
    assert_eq!(
        tools(&document, &options)["t"]["http"],
        json!({
            "method": "POST",
            "url": "http://localhost:1/v2/a",
            "headers": { "X-Key": "${MINE}" },
        })
    );
}

#[test]
fn what_cannot_be_imported_is_named() {
    let with_parameter = |reference: &str| {
        format!("{HEAD}paths: {{/a: {{get: {{parameters: [{{$ref: '{reference}'}}]}}}}}}")
    };
    let sources = [
        "swagger: '1.2'".to_owned(),
        "{\"openapi\": ".to_owned(),
        "hello".to_owned(),
        with_parameter("https://x.test/a.yaml#/b"),
        with_parameter("#/nothing"),
        with_parameter("#/paths/~1a/get/parameters/0"),
    ];
    let refusals = sources.map(|source| refusal(&source, &Options::default()));
    assert_snapshot!(refusals.join("\n\n"), @r#"
    this is not an OpenAPI 3 or Swagger 2 document
    hint: it should have a key such as `openapi: 3.1.0`

    the document is not valid JSON: EOF while parsing a value at line 1 column 12

    this is not an OpenAPI 3 or Swagger 2 document
    hint: it should have a key such as `openapi: 3.1.0`

    cannot follow the `$ref` to https://x.test/a.yaml#/b: nothing is fetched
    hint: name the document as a file, and keep what it refers to in or below its folder

    the document has no operation that can be a tool
    hint: get_a is left out: `$ref` leads nowhere: #/nothing

    the document has no operation that can be a tool
    hint: get_a is left out: `$ref` leads nowhere: #/paths/~1a/get/parameters/0
    "#);
}

#[test]
fn bad_options_are_refused_without_quoting_a_secret() {
    let source = format!("{HEAD}paths: {{/pets: {{get: {{}}}}}}");
    let options = [
        Options {
            only: vec!["get_pest".into()],
            ..Options::default()
        },
        Options {
            base_url: Some("https://me:hunter2@x.test".into()),
            ..Options::default()
        },
        Options {
            headers: vec!["Authorization: Bearer hunter2".into()],
            ..Options::default()
        },
    ];
    assert_snapshot!(options.map(|options| refusal(&source, &options)).join("\n\n"), @r#"
    --only `get_pest` matches no tool
    hint: did you mean `get_pets`?

    --base-url is not the address of a server
    hint: write it as https://host/path or '${NAME}', with no password and no query

    --header would copy the secret in `Authorization` into the file
    hint: write it as `--header 'Authorization: Bearer ${NAME}'`, in single quotes
    "#);
}

#[test]
fn yaml_that_json_cannot_spell_is_still_read() {
    let text = imported(
        "x-odd: {~: .inf, 1: a, 1: b}
paths: {/a: {get: {parameters: [{name: n, in: query, schema: {
  type: integer, minimum: -9223372036854776000, maximum: 18446744073709552000}}]}}}",
    );
    let bounds = &toml::from_str::<Value>(&text).unwrap()["tools"]["get_a"]["inputs"]["n"];
    assert_eq!(bounds["minimum"], -(2f64.powi(63)));
    assert_eq!(bounds["maximum"], 2f64.powi(64));
}

#[test]
fn yaml_that_nests_without_end_is_refused() {
    let lines: Vec<_> = (0..200).map(|depth| " ".repeat(depth) + "a:").collect();
    let message = refusal(&lines.join("\n"), &Options::default());
    assert!(
        message.contains("not valid YAML") && message.contains("Depth"),
        "{message}"
    );
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// Lists the inputs for a body of the schema `S0`, with `?` after those that are optional.
fn body_inputs(schemas: Value) -> String {
    let tool = &tools(&with_body(schemas), &Options::default())["t"];
    let inputs = tool["inputs"].as_object().unwrap().iter();
    let listed = inputs
        .map(|(name, input)| format!("{name}{}", if input["optional"] == true { "?" } else { "" }));
    Vec::from_iter(listed).join(" ")
}

/// An object that requires its one field.
fn requiring(name: &str) -> Value {
    json!({ "required": [name], "properties": { name: { "type": "string" } } })
}

#[test]
fn a_discriminator_brings_the_fields_of_its_subtypes() {
    let mut pet = requiring("kind");
    pet["discriminator"] = json!({ "propertyName": "kind", "mapping": { "f": "Fish" } });
    let mut schemas = json!({
        "S0": reference("Pet"),
        "Pet": pet,
        "Fish": requiring("fins"),
        "Cat": { "allOf": [reference("Pet"), requiring("lives")] },
        "Kitten": { "allOf": [reference("Cat"), requiring("weeks")] },
    });
    assert_eq!(body_inputs(schemas.clone()), "kind fins? lives? weeks?");
    schemas["S0"] = reference("Cat");
    assert_eq!(body_inputs(schemas), "kind lives weeks?");
}

#[test]
fn every_choice_counts_and_a_field_is_required_only_by_all_branches() {
    let either = |a: &str, b: &str| json!({ "oneOf": [requiring(a), requiring(b)] });
    for (schema, inputs) in [
        (
            json!({ "allOf": [either("a", "b"), either("c", "d")] }),
            "a? b? c? d?",
        ),
        (
            json!({ "allOf": [either("a", "a"), either("c", "d")] }),
            "a c? d?",
        ),
        (
            json!({ "oneOf": [requiring("a"), { "type": "object" }] }),
            "a?",
        ),
        (
            json!({ "oneOf": [requiring("a"), { "required": ["b"] }] }),
            "a?",
        ),
        (
            json!({ "oneOf": [requiring("a"), { "type": "null" }] }),
            "a",
        ),
        (
            json!({ "oneOf": [requiring("a"), either("a", "b")] }),
            "a? b?",
        ),
        (
            json!({ "anyOf": [requiring("a")], "oneOf": [requiring("b")] }),
            "a b",
        ),
        (
            json!({ "allOf": [requiring("a")], "additionalProperties": true }),
            "body",
        ),
        (
            json!({ "oneOf": Vec::from_iter((0..200).map(|n| requiring(&format!("f{n}")))) }),
            "body",
        ),
    ] {
        assert_eq!(body_inputs(json!({ "S0": schema })), inputs, "{schema}");
    }
}

#[test]
fn operations_that_are_not_read_are_named() {
    let text = imported(
        "webhooks: {paid: {post: {}}}
components: {pathItems: {A: {get: {}}}}
paths:
  /a:
    $ref: '#/components/pathItems/A'
    put: {}
    additionalOperations: {COPY: {}, M-SEARCH: {}}
    x-any-method: {responses: {}}
    x-owner: {team: a}",
    );
    let lines = text.lines().filter(|line| line.starts_with(['!', 'm']));
    assert_snapshot!(Vec::from_iter(lines).join("\n"), @r#"
    method = "GET"
    method = "PUT"
    method = "COPY"
    ! `M-SEARCH` of /a is left out: it is not a method that can be sent
    ! `x-any-method` of /a is left out: it is not a method that can be sent
    ! `webhooks` is left out: the API sends those requests
    "#);
}

#[test]
fn inputs_that_differ_in_punctuation_can_be_told_apart() {
    let parameters =
        ["Day<", "Day>", "Day", "$top", "top"].map(|name| json!({ "name": name, "in": "query" }));
    let document =
        json!({ "openapi": "3.1.0", "paths": { "/a": { "get": { "parameters": parameters } } } });
    let tool = &tools(&document, &Options::default())["get_a"];
    assert_eq!(
        names(&tool["inputs"]),
        ["Day_lt", "Day_gt", "Day", "top", "query_top"]
    );
    assert_eq!(tool["inputs"]["top"]["description"], "Sent as `$top`.");
}

#[test]
fn cookies_are_joined_and_optional_credentials_are_not_required() {
    let mut document = with_body(json!({ "S0": {} }));
    let cookie = |name: &str| json!({ "type": "apiKey", "in": "cookie", "name": name });
    document["components"]["securitySchemes"] = json!({ "a": cookie("sid"), "b": cookie("csrf") });
    document["security"] = json!([{ "a": [], "b": [] }]);
    assert_eq!(
        tools(&document, &Options::default())["t"]["http"]["headers"],
        json!({ "Cookie": "sid=${API_A_KEY}; csrf=${API_B_KEY}" })
    );
    document["security"] = json!([{ "a": [] }, {}]);
    let imported = convert(&document.to_string(), &Options::default()).unwrap();
    assert!(!imported.toml.contains("Cookie"), "{}", imported.toml);
    assert!(imported.next_steps[1].ends_with("`--header 'Cookie: sid=${API_A_KEY}'`"));
}

#[test]
fn a_host_that_the_user_should_choose_is_left_to_a_variable() {
    for (url, variable, expected) in [
        (
            "https://{v}.x.test/v1",
            json!({ "default": "acme" }),
            "${API_URL}/v1/a",
        ),
        (
            "https://{v}.x.test",
            json!({ "default": "" }),
            "${API_URL}/a",
        ),
        (
            "{v}/v1",
            json!({ "default": "https://x.test" }),
            "${API_URL}/v1/a",
        ),
        ("https://your-domain.x.test", json!({}), "${API_URL}/a"),
        (
            "https://{v}.x.test",
            json!({ "default": "eu", "enum": ["eu"] }),
            "https://eu.x.test/a",
        ),
        (
            "{v}://x.test",
            json!({ "default": "https" }),
            "https://x.test/a",
        ),
        (
            "https://x.test{v}",
            json!({ "default": "/v2" }),
            "https://x.test/v2/a",
        ),
        (
            "https://x.test:{v}",
            json!({ "default": 8443 }),
            "https://x.test:8443/a",
        ),
        (
            "http://{v}",
            json!({ "default": "localhost" }),
            "http://localhost/a",
        ),
    ] {
        let mut document = with_body(json!({ "S0": {} }));
        document["servers"] = json!([{ "url": url, "variables": { "v": variable } }]);
        assert_eq!(
            tools(&document, &Options::default())["t"]["http"]["url"],
            expected
        );
    }
}

#[test]
fn swagger_2_gives_the_tools_of_its_openapi_3_twin() {
    let swagger = r##"
swagger: 2.0
host: x.test
basePath: /v1
schemes: [http, https]
securityDefinitions: {login: {type: basic}}
security: [{login: []}]
parameters:
  id: {name: id, in: path, type: integer, minimum: 1, required: true}
definitions:
  Pet: {discriminator: kind, properties: {kind: {type: string, x-nullable: true}}}
  Cat: {allOf: [{$ref: "#/definitions/Pet"}, {properties: {lives: {type: integer}}}]}
paths:
  /a/{id}:
    parameters: [{$ref: "#/parameters/id"}]
    get:
      parameters:
        - {name: csv, in: query, type: array, items: {type: string}}
        - {name: all, in: query, type: array, items: {type: string}, collectionFormat: multi}
    put:
      parameters: [{name: pet, in: body, required: true, schema: {$ref: "#/definitions/Pet"}}]
    post:
      parameters: [{name: photo, in: formData, type: file, required: true}]
    patch:
      schemes: [http]
      parameters:
        - {name: note, in: formData, type: string}
        - $ref: "#/paths/~1a~1{id}/get/parameters/0"
"##;
    let twin = r##"
openapi: 3.0
servers: [{url: "https://x.test/v1"}]
security: [{login: []}]
components:
  securitySchemes: {login: {type: http, scheme: basic}}
  schemas:
    Pet: {discriminator: {propertyName: kind}, properties: {kind: {type: string, nullable: true}}}
    Cat: {allOf: [{$ref: "#/components/schemas/Pet"}, {properties: {lives: {type: integer}}}]}
paths:
  /a/{id}:
    parameters: [{name: id, in: path, schema: {type: integer, minimum: 1}}]
    get:
      parameters:
        - &csv {name: csv, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: all, in: query, schema: {type: array, items: {type: string}}}
    put:
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}
    post:
      requestBody:
        content:
          multipart/form-data:
            schema: {required: [photo], properties: {photo: {type: string, format: binary}}}
    patch:
      servers: [{url: "http://x.test/v1"}]
      parameters: [*csv]
      requestBody:
        content: {application/x-www-form-urlencoded: {schema: {properties: {note: {type: string}}}}}
"##;
    let [swagger, twin] = [swagger, twin].map(|text| convert(text, &Options::default()).unwrap());
    assert_eq!(swagger.toml, twin.toml);
    assert!(swagger.toml.contains("lives") && swagger.warnings.is_empty());
}
