// This OpenCode plugin takes each tool call to `xybern hook opencode`. `xybern hook install opencode` writes it.
import { spawn } from "node:child_process"

const COMMAND = ["xybern", "hook", "opencode", "--deadline", "580"]
const TIMEOUT = 600_000

// Give the hook's answer. Any other end throws, and OpenCode then tells the model in place of the tool's result.
function ask(event) {
  return new Promise((resolve, reject) => {
    const hook = spawn(COMMAND[0], COMMAND.slice(1), { timeout: TIMEOUT, killSignal: "SIGKILL", windowsHide: true })
    const said = { stdout: "", stderr: "" }
    for (const stream in said) hook[stream].setEncoding("utf8").on("data", (text) => (said[stream] += text))
    hook.on("error", (error) => reject(new Error(`Xybern could not be started: ${error.message}`)))
    hook.on("close", (code) => {
      if (code === 0) resolve(said.stdout)
      else reject(new Error(said.stderr.trim() || "Xybern did not allow this call."))
    })
    hook.stdin.on("error", () => {}).end(JSON.stringify(event))
  })
}

export const Xybern = async ({ client, directory }) => {
  const origins = new Map()
  const commands = new Map() // A person has just typed this slash command in a session.
  const errors = new Map() // The model is shown this for a call that failed or was refused.

  // A sub-agent has a session of its own, which is part of its parent's conversation.
  async function originOf(id) {
    if (!origins.has(id)) {
      const { parentID, agent } = (await client.session.get({ path: { id }, throwOnError: true })).data
      const child = parentID && { ...(await originOf(parentID)), agent_id: id, agent_type: agent }
      origins.set(id, child || { session_id: id, cwd: directory })
    }
    return origins.get(id)
  }

  // An MCP tool is called SERVER_TOOL, and both names may hold `_`.
  async function serverOf(tool) {
    if (!tool.includes("_")) return undefined
    const prefixOf = (server) => `${server.replace(/[^\w-]/g, "_")}_`
    const servers = Object.entries((await client.mcp.status({ throwOnError: true })).data)
    const names = servers.filter(([, { status }]) => status === "connected").map(([name]) => name)
    const name = names.filter((each) => tool.startsWith(prefixOf(each))).sort((a, b) => b.length - a.length)[0]
    return name && { server_name: name, tool_name: tool.slice(prefixOf(name).length) }
  }

  // If OpenCode cannot say whose call it is, the hook gets no tool, and so refuses unless it only observes.
  async function askAbout(hook_event_name, { tool, sessionID, callID }, tool_input, tool_response) {
    const event = { hook_event_name, tool_use_id: callID, tool_input, tool_response }
    const known = await Promise.all([originOf(sessionID), serverOf(tool)]).catch(() => undefined)
    const answer = await ask(known ? { ...event, ...known[0], tool_name: tool, mcp_context: known[1] } : event)
    return answer ? JSON.parse(answer).hookSpecificOutput.updatedToolOutput : tool_response
  }

  async function begin(sessionID, prompt) {
    const isNew = !origins.has(sessionID)
    const origin = await originOf(sessionID)
    if (origin.agent_id) return
    const earlier = isNew && (await client.session.messages({ path: { id: sessionID }, query: { limit: 1 } })).data
    if (isNew && earlier?.length !== 0) await ask({ hook_event_name: "SessionStart", source: "resume", ...origin })
    if (prompt) await ask({ hook_event_name: "UserPromptSubmit", prompt, ...origin })
  }

  async function errorOf(part) {
    const { error, metadata } = part.state
    return askAbout("PostToolUseFailure", part, part.state.input, { error, metadata }).catch((failure) => ({
      error: failure.message,
      metadata: undefined,
    }))
  }

  return {
    "command.execute.before": async ({ sessionID, command, arguments: given }) => {
      commands.set(sessionID, `/${command} ${given}`)
    },

    // Attached files and a command's template are not the person's words. A prompt that is lost only causes doubt.
    "chat.message": async ({ sessionID }, { parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic).map((part) => part.text)
      const prompt = commands.get(sessionID) ?? typed.join("\n")
      commands.delete(sessionID)
      await begin(sessionID, prompt).catch(() => {})
    },

    "tool.execute.before": async (call, { args }) => {
      try {
        await askAbout("PreToolUse", call, args)
      } catch (refusal) {
        errors.set(`${call.sessionID} ${call.callID} ${refusal.message}`, {})
        throw refusal
      }
    },

    "tool.execute.after": async (call, result) => {
      if (!result) return
      const { attachments, ...read } = result
      const shown = await askAbout("PostToolUse", call, call.args, read)
      if (shown !== read) Object.assign(result, shown)
    },

    // No hook follows a tool that throws, so its error is met on its way to the model, in each request.
    "experimental.chat.messages.transform": async (_, { messages }) => {
      for (const part of messages.flatMap((message) => message.parts)) {
        if (part.type !== "tool" || part.state.status !== "error") continue
        const key = `${part.sessionID} ${part.callID} ${part.state.error}`
        if (!errors.has(key)) errors.set(key, errorOf(part))
        Object.assign(part.state, await errors.get(key))
      }
    },
  }
}
