//! `import`, from a document to tools that run.

use crate::support::Project;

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
fn too_many_tools_for_a_provider_are_pointed_out() {
    let mut document = SHOP.to_owned();
    for number in 0..128 {
        document.push_str(&format!("  /{number}: {{get: {{}}}}\n"));
    }
    let project = Project::empty();
    let all = project.pipe("import openapi -", document.clone()).exits(0);
    assert!(
        all.err.contains("129 tools") && all.err.contains("--only"),
        "{}",
        all.err
    );
    let few = project.pipe("import openapi - --only get_1?,orders_*", document);
    assert_eq!(few.out.matches("read_only = true").count(), 11);
    assert!(!few.err.contains("--only"), "{}", few.err);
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
