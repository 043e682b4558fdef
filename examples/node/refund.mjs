// node refund.mjs AMOUNT, with XYBERN_BASE_URL and XYBERN_API_KEY set.
import { connect, Refused } from "./xybern.mjs";

const authorize = await connect({
  url: process.env.XYBERN_BASE_URL,
  apiKey: process.env.XYBERN_API_KEY,
  agent: "billing",
  keyFile: "billing.key",
});

const refund = { amount: Number(process.argv[2]), customer: "Zoë" };
try {
  await authorize("refund", refund);
  console.log(`Refunded ${refund.amount}`);
} catch (error) {
  if (!(error instanceof Refused)) throw error;
  console.log(`Refused: ${error.message}`);
}
