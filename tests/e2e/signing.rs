//! `image keygen`, `sign` and `verify`, against OpenSSL and the real Glance.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::setup::admin_shell;
use crate::support::*;

const CONTENT: &str = "regiond:signature:v1";

async fn openssl_verifies(shell: &Shell, key: &str, message: &str, signature: &str) -> bool {
    shell.write("message", message);
    shell.write("signature", STANDARD.decode(signature.trim()).unwrap());
    shell
        .run("openssl", &format!("dgst -sha256 -verify {key} -signature signature message"))
        .await
        .code
        == 0
}

#[tokio::test]
async fn openssl_verifies_what_is_signed_with_every_form_of_key() {
    let (shell, id) = (Shell::new(), uuid::Uuid::new_v4().to_string());
    for (curve, name) in [("P-256", "prime256v1"), ("P-384", "secp384r1"), ("P-521", "secp521r1")] {
        shell.regiond(&format!("image keygen {curve} --curve {curve}")).await.ok();
        assert_eq!(shell.mode(curve), 0o600);
        // This form has a block of parameters before the key.
        shell.run("openssl", &format!("ecparam -genkey -name {name} -out sec1")).await.ok();
        shell.run("openssl", "pkey -in sec1 -out pkcs8").await.ok();
        shell.run("openssl", "pkey -in sec1 -pubout -out theirs.pub").await.ok();
        shell.write(
            "baski",
            shell.read("sec1").replace("EC PRIVATE", "PRIVATE").replace('\n', "\r\n"),
        );
        let ours = format!("{curve}.pub");
        for (key, public) in [
            (curve, &ours[..]),
            ("sec1", "theirs.pub"),
            ("pkcs8", "theirs.pub"),
            ("baski", "theirs.pub"),
        ] {
            let signature =
                shell.regiond(&format!("image sign --key {key} --print {id}")).await.ok();
            assert!(openssl_verifies(&shell, public, &id, &signature).await, "{curve} {key}");
            assert!(!openssl_verifies(&shell, public, "another", &signature).await);
        }
    }
    shell.run("openssl", "pkey -in sec1 -aes128 -passout pass:abcd -out locked").await.ok();
    shell.run("openssl", "genpkey -algorithm ed25519 -out edwards").await.ok();
    for (key, cause) in [
        ("theirs.pub", "not a private key"),
        ("locked", "encrypted"),
        ("edwards", "not an ECDSA key"),
    ] {
        shell.regiond(&format!("image sign --key {key} --print {id}")).await.exits(1, cause);
    }
    shell.regiond("image sign --key sec1 --print ubuntu").await.exits(1, "not its name");
    shell.regiond("image keygen P-256").await.exits(1, "never overwritten");
}

#[tokio::test]
async fn an_edited_stripped_or_recreated_image_is_hidden_and_every_tool_agrees() {
    let (mut rig, shell) = (Rig::new(&["--refresh-interval=1s"]).await, admin_shell());
    let (glance, id) = (rig.domain.admin.glance.clone(), uuid::Uuid::new_v4().to_string());
    let path = format!("/images/{id}");
    let fields = json!({
        "id": id, "name": unique("node"), "owner": rig.domain.project_id, "visibility": "private",
        "disk_format": "raw", "container_format": "bare", "k8s": "v1.33.1",
    });
    let upload = async |bytes: &'static str| {
        let data = glance.with("content-type", "application/octet-stream");
        Reply::to(data.request(reqwest::Method::PUT, &format!("{path}/file")).body(bytes))
            .await
            .ok();
    };
    let key = text(&shell.regiond("image keygen key -o json").await.json()["key"]);
    glance.post("/images", fields.clone()).await.ok();
    shell.regiond(&format!("image sign --key key {id}")).await.exits(1, "upload its data");
    upload("genuine").await;
    shell.write("other.raw", "forgery");
    shell.write("node.raw", "genuine");
    let sign = async |flags: &str| {
        shell.regiond(&format!("image sign --key key {flags} {}", text(&fields["name"]))).await
    };
    sign("--file other.raw").await.exits(1, "does not hold the bytes of other.raw");
    sign("--file absent.raw").await.exits(1, "cannot read absent.raw");
    assert_eq!(glance.get(&path).await.ok().get(CONTENT), None);
    sign("--file node.raw --id-signature").await.ok();

    // The message is put together here from docs/signatures.md alone.
    let signed = glance.get(&path).await.ok();
    let message = format!(
        "regiond image signature v1\n36:{id},6:sha512,128:{},37:{},3:raw,4:bare,1:0,1:0,3:k8s,7:v1.33.1,",
        text(&signed["os_hash_value"]),
        text(&signed["name"])
    );
    assert!(openssl_verifies(&shell, "key.pub", &message, &text(&signed[CONTENT])).await);
    assert!(openssl_verifies(&shell, "key.pub", &id, &text(&signed["digest"])).await);

    rig.openstack()["image"] =
        json!({"signingKey": shell.read("key.pub"), "visibilities": ["private"]});
    rig.shell().regiond("check --offline").await.exits(1, "a signature of the ID proves nothing");
    rig.openstack()["image"]["owners"] = json!([rig.domain.project_id]);
    for (name, field, value) in [
        ("strict", "requiredSignature", json!("content")),
        ("denying", "deniedIds", json!([id.to_uppercase()])),
    ] {
        let mut region = rig.region.clone();
        region["metadata"]["name"] = name.into();
        region["spec"]["openstack"]["image"][field] = value;
        rig.daemon.write(&format!("config/{name}.json"), region);
    }
    rig.start().await;
    let listed = async |region: &str| {
        let reply = rig.daemon.api.get(&format!("/regions/{region}/images")).await;
        reply.is_ok().then(|| reply.json[0]["spec"]["signature"].clone())
    };
    let verify = format!("image verify --key key.pub {id}");
    // What the signature covers for a Region that accepts either, or else why the image is hidden.
    let becomes = async |verdict: Result<&str, &str>| {
        let lenient = verdict.map_or(Value::Null, |covers| json!({"key": key, "covers": covers}));
        let strict = if verdict == Ok("content") { lenient.clone() } else { Value::Null };
        let expected = (Some(lenient), Some(strict));
        eventually(&format!("{verdict:?}"), || async {
            (listed("demo").await, listed("strict").await) == expected
        })
        .await;
        let (code, cause) = (i32::from(verdict.is_err()), verdict.err().unwrap_or_default());
        shell.regiond(&verify).await.exits(code, cause);
        // An image that was deleted for a moment is just as unlisted as one that is hidden.
        let explain = async || rig.shell().regiond(&format!("explain image {id} -r demo")).await;
        eventually("the daemon agrees", || async { explain().await.out.contains(cause) }).await;
        explain().await.exits(code, cause);
        let counted = if verdict.is_ok() { "verifies 1 of" } else { "verifies no image" };
        rig.shell().regiond("check").await.exits(1, counted);
    };
    let edit = async |op: &str, name: &str, value: &str| {
        let patching = glance.with("content-type", "application/openstack-images-v2.1-json-patch");
        patching
            .patch(&path, json!([{"op": op, "path": format!("/{name}"), "value": value}]))
            .await
            .ok();
    };
    let has_lost = async |count: f64| {
        let metric = || rig.daemon.metric("images_signature_lost{region=\"demo\"}");
        eventually("the loss is counted", || async { metric().await == Some(count) }).await;
    };
    let edited = Err("not those that any of the keys signed");

    becomes(Ok("content")).await;
    eventually("it is denied", || async { listed("denying").await == Some(Value::Null) }).await;
    edit("add", "k8s", "v1.99.0").await;
    becomes(edited).await;
    edit("add", "k8s", "v1.33.1").await;
    becomes(Ok("content")).await;
    edit("add", "os_command_line", "init=/bin/sh").await;
    becomes(edited).await;
    edit("remove", "os_command_line", "").await;
    has_lost(0.0).await;
    edit("remove", CONTENT, "").await;
    becomes(Ok("id")).await;
    has_lost(1.0).await;

    sign("--file node.raw").await.exits(0, "Removed the weaker signature of its ID: digest=");
    has_lost(0.0).await;
    edit("remove", CONTENT, "").await;
    becomes(Err("it has no digest")).await;
    has_lost(1.0).await;
    sign("--file node.raw").await.ok();
    becomes(Ok("content")).await;

    glance.delete(&path).await.ok();
    shell.write(
        "purge.py",
        format!(
            "import sqlite3\nwith sqlite3.connect('{}/glance.db', timeout=60) as db:\n  \
         for table in ('image_properties', 'image_locations'):\n    \
         db.execute(f\"DELETE FROM {{table}} WHERE image_id = '{id}'\")\n  \
         db.execute(\"DELETE FROM images WHERE id = '{id}'\")\n",
            lab::setting("RUN_DIR")
        ),
    );
    let python = lab::setting("OPENSTACK").replace("bin/openstack", "bin/python");
    shell.run(&python, "purge.py").await.ok();
    let mut copy = fields.clone();
    for property in ["digest", CONTENT] {
        copy[property] = signed[property].clone();
    }
    glance.post("/images", copy).await.ok();
    upload("forgery").await;
    becomes(edited).await;
}
