// Runs npm's oidc-provider on loopback. Its own pages accept any login, and a file gives each person's groups.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [folder, port, redirect, groupsFile] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${folder}/`).resolve("oidc-provider"));

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "xybern", client_secret: "a secret", redirect_uris: [redirect] }],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: sub, email_verified: true, groups: JSON.parse(readFileSync(groupsFile))[sub] }),
  }),
});
provider.listen(port, "127.0.0.1", () => console.log("listening"));
