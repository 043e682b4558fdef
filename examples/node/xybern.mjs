// A client for Xybern's HTTP API, with nothing but Node 20's own modules.
import { createHash, createPrivateKey, createPublicKey, generateKeyPairSync, randomBytes, sign } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const random = () => randomBytes(8).toString("hex");

export class Refused extends Error {}

// Gives a function that returns if an action may run, and throws if not. One connection is one session and chain.
export async function connect({ url, apiKey, agent, keyFile }) {
  async function post(path, body, headers = {}) {
    const response = await fetch(`${url}/api/v1${path}`, {
      method: "POST",
      headers: { authorization: `Bearer ${apiKey}`, "content-type": "application/json", ...headers },
      body,
      redirect: "error",
      signal: AbortSignal.timeout(30_000),
    });
    if (!response.ok) throw new Error(`Xybern answered ${response.status}: ${await response.text()}`);
    return response.json();
  }

  if (!existsSync(keyFile)) {
    const pem = generateKeyPairSync("ed25519").privateKey.export({ type: "pkcs8", format: "pem" });
    writeFileSync(keyFile, pem, { mode: 0o600, flag: "wx" });
  }
  const key = createPrivateKey(readFileSync(keyFile));
  const publicKey = createPublicKey(key).export({ format: "jwk" }).x;
  const { origin } = await post("/agents", JSON.stringify({ name: agent, public_key: publicKey }));
  const [session, chain] = [`ses_${random()}`, `chn_${random()}`];
  let steps = 0;

  async function decide(action, values, held) {
    const id = `rec_${(Date.now() * 1000).toString(16).padStart(14, "0")}${random()}`;
    const [step, content] = [++steps, { arguments: values, salt: random() + random() }];
    const body = JSON.stringify({ id, agent, action, session, chain, step, content, held });
    const question = [id, "action", agent, action, null, session, chain, step, null];
    const statement = ["xybern-request-v1", origin, ...question, sha256(JSON.stringify(content)), sha256(body)];
    const signature = sign(null, Buffer.from(JSON.stringify(statement)), key).toString("base64url");
    const reply = await post("/decisions", body, { "xybern-signature": `${publicKey}.${signature}` });
    if (reply.id !== id) throw new Error("Xybern's answer is not for this request");
    return reply;
  }

  async function answerTo(escalation) {
    for (let revision = -1; ; ) {
      const news = await post("/watch", JSON.stringify({ revision, escalations: [escalation], wait: 20 }));
      if (escalation in news.resolved) return news.resolved[escalation];
      revision = news.standing?.revision ?? revision;
    }
  }

  return async function authorize(action, values) {
    let reply = await decide(action, values);
    while (reply.verdict === "escalate" && (await answerTo(reply.escalation_id)) !== "expired") {
      reply = await decide(action, values, reply.escalation_id);
    }
    if (reply.verdict !== "allow") throw new Refused(reply.reason);
  };
}
