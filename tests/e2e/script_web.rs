//! The globals of the web in a script, and packages from npm that use them.

use std::sync::Barrier;

use serde_json::json;

use crate::scripts::output_of;
use crate::support::{Reply, Server, Site, repo};

#[test]
fn the_globals_give_what_node_gives() {
    let body = r"
        const url = new URL('../b c?q=1#f', 'https://Bücher.example/a/d/');
        url.searchParams.append('r', 'ü &');
        const decoder = new TextDecoder(), bytes = new TextEncoder().encode('\ufeffa€😀');
        const pieces = [...bytes].map((byte) => decoder.decode(Uint8Array.of(byte), { stream: true }));
        const cycle = { at: new Date(5), map: new Map([[1, 2n]]) }; cycle.self = cycle;
        const clone = structuredClone(cycle);
        const headers = new Headers({ B: 1, c: true }); headers.append('b', 2);
        const fails = (work) => Promise.resolve().then(work).then(() => false, (error) => error.name);
        const [used, read] = [new Request(url, { method: 'POST', body: 'x' }), new Response('x')];
        await used.text(); for await (const _ of read.body);
        const generated = new Response((async function* () { yield bytes.subarray(3, 4); })());
        const more = [await fails(() => new Request(used)), await fails(() => read.text()), await fails(() => headers.set('a b', 1)),
          await generated.text(), String(read), [...new TextEncoder().encode('\ud83d')]];
        const response = new Response(new Response('streamed').body), copy = response.clone();
        const controller = new AbortController(), any = AbortSignal.any([controller.signal]);
        controller.abort();
        return [more, url.href, pieces, clone.self === clone, +clone.at, String(clone.map.get(1)), [...headers],
          await response.text(), await copy.text(), any.reason.name, btoa(atob('aGk=')),
          /^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab]/.test(crypto.randomUUID()), await new Blob(['a', bytes]).slice(4, 5).text()];";
    let site = Site::new();
    site.write(
        "node.mjs",
        format!("console.log(JSON.stringify(await (async () => {{ {body} }})()))"),
    );
    assert_eq!(output_of(body), site.follow("node node.mjs").exits(0).json());
}

#[test]
fn fetches_that_are_made_together_run_together() {
    let all_there = Barrier::new(8);
    let server = Server::start(move |request| {
        all_there.wait();
        Reply::new(200, format!("{{\"id\":1234567890123456789{}}}", request.body))
    });
    let source = "export const main = () => Promise.all([...'01234567'].map(async (body) =>
        String((await (await fetch('http://api.grant/', { method: 'POST', body })).json()).id % 100n)));";
    let site = Site::with_script(source, Some((&server, "")), "");
    let expected: Vec<_> = (90..98).map(|n| n.to_string()).collect();
    assert_eq!(site.run(json!({})).exits(0).json()["output"], json!(expected));
    site.stepwell("replay r").exits(0);
}

#[test]
fn fetch_follows_redirects_within_its_grants_and_sends_nothing_once_aborted() {
    let server = Server::start(|request| match &*request.path {
        "/old" => Reply::new(303, "").header("location", "/new"),
        "/away" => Reply::new(302, "").header("location", "http://other.grant/"),
        _ => Reply::new(404, &request.method),
    });
    let source = "export async function main() {
        const moved = await fetch('http://api.grant/old', { method: 'POST', body: new URLSearchParams({ a: 'b c' }) });
        const away = await fetch('http://api.grant/away').catch((error) => error.code);
        const stop = new AbortController(), unsent = fetch('http://api.grant/unsent', { signal: stop.signal });
        stop.abort();
        return [moved.status, moved.ok, moved.url, await moved.text(), away, await unsent.catch((error) => error.name)];
    }";
    let output = Site::with_script(source, Some((&server, "")), "").run(json!({})).exits(0).json()
        ["output"]
        .take();
    assert_eq!(output, json!([404, false, "http://api.grant/new", "GET", "denied", "AbortError"]));
    assert_eq!(server.paths(), ["/old", "/new", "/away"]);
    assert_eq!(server.bodies()[0], "a=b+c");
}

#[test]
fn many_fetches_keep_to_a_rate_and_are_checkpointed() {
    let server = Server::agreeable();
    let source = "export async function main() {
        const sent = Array.from({ length: 150 }, (_, n) => fetch('http://api.grant/', { method: 'POST', body: String(n) }));
        return (await Promise.all(sent)).length;
    }";
    let site = Site::with_script(source, Some((&server, "rate = '50/s'")), "");
    let run = site.run(json!({})).exits(0).json();
    let mut bodies: Vec<u32> = server.bodies().iter().map(|body| body.parse().unwrap()).collect();
    bodies.sort_unstable();
    assert_eq!(bodies, (0..150).collect::<Vec<_>>());
    assert!(run["totals"]["rounds"].as_u64().unwrap() > 1, "{run}");
    site.stepwell("replay r").exits(0);
}

#[test]
fn zod_date_fns_and_ky_work_unchanged() {
    let server = Server::start(|request| match request.index {
        0 => Reply::new(503, ""),
        _ => Reply::new(200, r#"{"id":7,"due":"2026-01-31T12:00:00Z"}"#),
    });
    let source = "import { z, addMonths, format, ky } from './vendor.js';
        const Invoice = z.object({ id: z.number().int(), due: z.iso.datetime() });
        export async function main(_, { sleep }) {
          const invoice = Invoice.parse(await ky.get('http://api.grant/invoice', { searchParams: { a: 1 } }).json());
          await sleep(0);
          await ky.post('http://api.grant/notes', { json: { id: invoice.id } });
          return [format(addMonths(invoice.due, 1), 'do MMMM yyyy'), Invoice.safeParse({ id: 1.5 }).error.issues.length];
        }";
    let site = Site::with_script(source, Some((&server, "")), "");
    site.write("all.js", "export { z } from 'zod'; export { addMonths, format } from 'date-fns'; export { default as ky } from 'ky';");
    let modules = repo("tests/scripts/node_modules");
    let bundle = format!(
        "NODE_PATH='{0}' '{0}/.bin/esbuild' all.js --bundle --format=esm --outfile=vendor.js",
        modules.display()
    );
    site.follow(&bundle).exits(0);
    assert_eq!(site.run(json!({})).exits(0).json()["output"], json!(["28th February 2026", 2]));
    assert_eq!(server.paths(), ["/invoice?a=1", "/invoice?a=1", "/notes"]);
    assert_eq!(server.requests()[2].json(), json!({ "id": 7 }));
}
