// A real OpenID Connect provider, at which anyone signs in by typing a name.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { URLSearchParams } from "node:url";

import Provider from "oidc-provider";

const GROUPS = { dana: ["release-managers"], olga: ["on-call"], vic: ["staff"], nobody: [] };

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;

const client = (client_id) => ({
  client_id,
  client_secret: "a made-up secret+",
  application_type: "native",
  redirect_uris: ["http://127.0.0.1/"],
});

function withNewKey() {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  return new Provider(url, {
    clients: [client("stepwell"), client("another")],
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
    claims: { openid: ["sub"], email: ["email"], profile: ["groups"] },
    conformIdTokenClaims: false,
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    findAccount: (_, accountId) => ({
      accountId,
      claims: () => ({
        sub: accountId,
        email: `${accountId}@team.test`,
        groups: GROUPS[accountId],
      }),
    }),
  });
}
let provider = withNewKey();

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.writeHead(200, { "content-type": "text/html" });
    return response.end("<form method=post><label>Who <input name=who></label></form>");
  }
  const accountId = new URLSearchParams(await text(request)).get("who");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = {
    login: { accountId, remember: false },
    consent: { grantId: await grant.save() },
  };
  await provider.interactionFinished(request, response, result);
}

/** An ID token with any claims, for a client, that lasts some seconds. */
async function issue({ client = "stepwell", seconds = 600, ...claims }) {
  const token = new provider.IdToken({}, { client: await provider.Client.find(client) });
  for (const claim of Object.entries(claims)) token.set(...claim);
  return token.issue({ use: "idtoken", expiresAt: Math.floor(Date.now() / 1000) + seconds });
}

server.on("request", async (request, response) => {
  if (request.url === "/issue") response.end(await issue(JSON.parse(await text(request))));
  else if (request.url === "/rotate") response.end(void (provider = withNewKey()));
  else if (request.url.startsWith("/interaction/")) await interact(request, response);
  else provider.callback()(request, response);
});
console.error(`listening on ${url}`);
