//! Skills, for agents and for editors.

use crate::support::*;
use sha2::Digest;

fn skill(hub: &Hub, name: &str, description: &str) -> String {
    let text = format!(
        "\u{feff}---\r\nname: {name}\r\ndescription: {description}\r\nlicense: MIT\r\n---\r\nSteps of {name}.\r\n"
    );
    hub.write(hub.home.join(format!("skills/{name}/SKILL.md")), text)
}

#[test]
fn an_agent_finds_a_skill_and_reads_its_body_and_files_on_demand() {
    let hub = Hub::new();
    skill(&hub, "release", "Cuts a new version and publishes it");
    skill(&hub, "other", "Something else");
    hub.write(hub.home.join("skills/release/docs/list.md"), "the checklist");
    hub.link("hôme dir/skills/release/leak", &hub.write("private", "my diary"));
    hub.agent("default", "tools: [fs__grep]\nskills: [release]");
    let read =
        |name: &str, file: Value| json!(["tool_call", {"name": name, "arguments": {"file": file}}]);
    let step = json!([
        ["tool_search", {"query": "publish a version"}], read("skills__release", Value::Null), read("skills__release", json!("docs/list.md")),
        read("skills__release", json!("leak")), read("skills__release", json!("../other/SKILL.md")), read("skills__other", Value::Null),
    ]);
    let model = hub.model(json!([calls(step), say("ok")]));
    hub.job(&[]);
    let expected = [
        r#"{"tools":[{"name":"skills__release""#,
        "Steps of release.\n\nThe skill's tool gives its other files, by `file`: docs/list.md",
        "the checklist",
        "has no file",
        "has no file",
        "there is no tool",
    ];
    model.texts("tool").iter().zip(expected).for_each(|(result, part)| assert_has(result, &[part]));
    let first = model.bodies()[0].to_string();
    assert!(
        first.contains("Cuts a new version")
            && !first.contains("Steps of")
            && !first.contains("Something else")
    );
}

#[test]
fn editors_get_skills_as_prompts_and_through_the_extension() {
    for era in [Era::Legacy, Era::Modern] {
        let hub = Hub::new();
        skill(&hub, "release", "Cuts a version");
        hub.write(hub.home.join("skills/release/a b.txt"), "more");
        let mut client = hub.client(Transport::Stdio, era);
        assert_eq!(
            client.result("prompts/list", json!({}))["prompts"],
            json!([{"name": "skills__release", "description": "Cuts a version"}])
        );
        assert_has(
            client.result("prompts/get", json!({"name": "skills__release"})).to_string(),
            &["Steps of release."],
        );
        let listed = client.result("skills/list", json!({}))["skills"][0].take();
        assert_eq!(
            listed["frontmatter"],
            json!({"name": "release", "description": "Cuts a version", "license": "MIT"})
        );
        assert_eq!(
            client.result("skills/get", json!({"uri": "skill://release/SKILL.md"}))["skill"],
            listed
        );
        assert_eq!(listed["resources"].as_array().unwrap().len(), 2);
        for file in listed["resources"].as_array().unwrap() {
            let read = client.result("resources/read", json!({"uri": file["uri"]}));
            let text = read["contents"][0]["text"].as_str().unwrap();
            assert_eq!(
                file["digest"],
                format!("sha256:{}", hex::encode(sha2::Sha256::digest(text)))
            );
        }
    }
}

#[test]
fn skills_follow_their_files_and_a_workspaces_need_trust() {
    let hub = Hub::new();
    skill(&hub, "a", "first");
    skill(&hub, "b", "first");
    hub.write(
        hub.home.join("skills/d/SKILL.md"),
        "---\ndescription: x\ndisable-model-invocation: true\n---",
    );
    let broken = hub.write(hub.home.join("skills/c/SKILL.md"), "No front matter.");
    let described = || {
        let listed = hub.json(&["tools", "skills"]);
        listed["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["description"].clone())
            .collect::<Value>()
    };
    hub.write("project/.khabot/skills/a/skill.md", "---\ndescription: local\n---\nLocal steps");
    assert_eq!(described(), json!(["first", "first"]));
    assert_has(hub.warnings(), &[&broken, "needs a `description`"]);
    hub.ok(&["trust", "--yes"]);
    skill(&hub, "b", "second");
    assert_eq!(
        (described(), hub.ok(&["call", "skills__a"])),
        (json!(["local", "second"]), "Local steps\n".into())
    );
}
