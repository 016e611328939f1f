// A real OAuth server, an API that takes its tokens, and a person who consents to everything.
// The argument is how many seconds a token lasts.

import { createServer } from "node:http";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;
const lifetime = Number(process.argv[2]);

const provider = new Provider(url, {
  clients: [
    {
      client_id: "erp",
      client_secret: "a made-up secret+",
      application_type: "native",
      grant_types: ["client_credentials", "authorization_code", "refresh_token"],
      redirect_uris: ["http://127.0.0.1/callback"],
    },
  ],
  scopes: ["openid", "offline_access", "write"],
  features: { clientCredentials: { enabled: true }, devInteractions: { enabled: false } },
  ttl: { AccessToken: lifetime, ClientCredentials: lifetime },
  clockTolerance: 0,
  pkce: { required: () => true },
  rotateRefreshToken: true,
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
});

const seen = { tokens: [], refresh_tokens: [], writes: [], refused: 0 };
provider.on("grant.success", ({ body }) => {
  seen.tokens.push(body.access_token);
  if (body.refresh_token) seen.refresh_tokens.push(body.refresh_token);
});

async function find(token) {
  return (await provider.ClientCredentials.find(token)) ?? provider.AccessToken.find(token);
}

async function revokeAll() {
  for (const token of seen.tokens) await (await find(token))?.destroy();
}

/** Echoes the token, and revokes all tokens when it is sent `revoke`. */
async function api(request) {
  const { authorization = "" } = request.headers;
  const body = await text(request);
  if (request.url === "/api/forbidden" || !(await find(authorization.replace("Bearer ", "")))) {
    seen.refused += 1;
    return [401, {}];
  }
  seen.writes.push(body);
  if (body === "revoke") await revokeAll();
  return [200, { authorization }];
}

async function consent(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "person", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId: "person" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

/** Follows redirects as a browser does, and gives the first address that is not this server's. */
async function browse(address, cookies = new Map()) {
  if (!address.startsWith(`${url}/`)) return address;
  const cookie = [...cookies].map((pair) => pair.join("=")).join("; ");
  const { headers } = await fetch(address, { redirect: "manual", headers: { cookie } });
  for (const line of headers.getSetCookie()) cookies.set(...line.split(";")[0].split("="));
  return browse(new URL(headers.get("location"), url).href, cookies);
}

server.on("request", async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, url);
  const answer = (status, content) => response.writeHead(status).end(JSON.stringify(content));
  if (pathname.startsWith("/api/")) answer(...(await api(request)));
  else if (pathname === "/seen") answer(200, seen);
  else if (pathname === "/browse") answer(200, await browse(searchParams.get("url")));
  else if (pathname.startsWith("/interaction/")) await consent(request, response);
  else provider.callback()(request, response);
});
console.error(`listening on ${url}`);
