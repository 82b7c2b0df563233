import { receive, sleep } from '../../dist/index.js'

export const envelope = {
  max_rounds: 0,
  max_tool_calls: 0,
  max_input_tokens: 0,
  max_output_tokens: 0,
  allowed_tools: [],
}

/** Prints how many milliseconds each message took to reach it. A message is the time at which its sending began. */
export async function chat() {
  for (;;) {
    const sentAt = await Promise.race([receive('message'), sleep('follow-up', 3 * 86_400)])
    console.log(Number(process.hrtime.bigint() - sentAt) / 1e6)
  }
}
