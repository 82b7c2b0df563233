// `doctor --model`: a short flow that tests a live provider, under an envelope of its own.
import { z } from 'zod'
import { agent, tool, type AgentReply } from '../agent/index.js'
import type { Envelope } from '../envelope.js'
import { codeOf, messageOf, StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { clip } from '../formats/phrases.js'
import { pricingFor } from '../providers/index.js'
import { runFlow, type JournalRecord, type RunSpend } from '../run/index.js'
import { inTemporaryFolder } from '../temporary.js'
import type { Finding } from './doctor.js'

const ENVELOPE = {
  max_rounds: 12,
  max_tool_calls: 6,
  max_input_tokens: 15_000,
  max_output_tokens: 6000,
  allowed_tools: ['locker.code'],
} satisfies Envelope
const MAX_USD = 0.1

/** Room for Claude's smallest thinking budget, and one retry so that a server that is down is soon reported. */
const OPTIONS = { maxRounds: 3, maxOutputTokens: 1500, retries: 1 }

/** No model could guess it, so an answer that holds it shows that the tool's result was read. */
const CODE = '7294'

const lockerCode = tool({
  name: 'locker.code',
  description: 'Look up the code of a locker.',
  input: z.object({ locker: z.string().describe('The name of the locker') }),
  run: () => CODE,
})

/** The results of testing a model. A check that could not be made is left out. */
interface ModelReport {
  model: string
  ok: boolean
  checks: Partial<Record<'text' | 'tool_call' | 'second_round' | 'typed_output' | 'usage', Finding>>
  /** Why the checks did not all run, if they did not. */
  stopped?: string
  warnings: string[]
  spend: RunSpend
}

/** Tests text, a tool call, a second round with reasoning and a typed answer, and compares usage with the estimate. */
export async function checkModel(name: string, baseUrl?: string): Promise<ModelReport> {
  const checks: ModelReport['checks'] = {}
  const records: JournalRecord[] = []
  const flow = async (): Promise<void> => {
    checks.text = await findingOf(checkText)
    if (!checks.text.ok) throw new StepbookError('no_text', 'a model that returns no text is not tested further.')
    Object.assign(checks, await checkTools(records))
    checks.typed_output = await findingOf(checkTypedOutput)
  }

  const { known } = await pricingFor(name, undefined)
  const { reason, spend } = await inTemporaryFolder((dir) =>
    runFlow(flow, {
      envelope: known ? { ...ENVELOPE, max_usd: MAX_USD } : ENVELOPE,
      model: { name, baseUrl },
      dir,
      workspace: dir,
      onRecord: (record) => records.push(record),
    }),
  )
  if (checks.text?.ok) checks.usage = checkUsage(records)
  const warnings = records.flatMap((record) =>
    record.type === 'warn' && record.code !== 'unknown_price' ? record.message : [],
  )
  const ok = reason === undefined && Object.values(checks).every((finding) => finding.ok)
  return { model: name, ok, checks, stopped: reason, warnings: [...new Set(warnings)], spend }
}

function findingOf(check: () => Promise<string>): Promise<Finding> {
  return check().then(
    (detail) => ({ ok: true, detail }),
    (error: unknown) => ({ ok: false, detail: messageOf(error) }),
  )
}

async function checkText(): Promise<string> {
  return `it said ${quoted(await agent('text', { ...OPTIONS, prompt: 'Say hello, in a few words.' }))}`
}

async function checkTypedOutput(): Promise<string> {
  const output = z.object({ city: z.string(), rank: z.int().min(1).max(10), note: z.string().optional() })
  const prompt = 'Name a large city, and rank its size from 1 to 10.'
  return `it returned ${clip(JSON.stringify(await agent('typed', { ...OPTIONS, prompt, output })), 80)}`
}

/** Providers refuse a second round whose reasoning does not come back as they sent it. */
async function checkTools(records: JournalRecord[]): Promise<ModelReport['checks']> {
  const options = { ...OPTIONS, prompt: 'What is the code of the locker "north"? Use the tool.', tools: [lockerCode] }
  const calls = (): JournalRecord[] => records.filter(({ type, kind }) => type === 'step' && kind === 'tool')
  let acceptsEffort = true

  const second_round = await findingOf(async () => {
    const answer = await agent('tools', { ...options, effort: 'low' }).catch((error: unknown) => {
      // A model that cannot reason may refuse to be asked to.
      if (codeOf(error) !== 'bad_request' || calls().length > 0) throw error
      acceptsEffort = false
      return agent('tools', options)
    })
    if (!answer.includes(CODE)) throw new Error(`its answer lacks the tool's result: ${quoted(answer)}`)
    const hasReasoned = repliesIn(records).some(
      ({ parts = [] }) => parts.some(({ type }) => type === 'reasoning') && parts.some(({ type }) => type === 'call'),
    )
    if (hasReasoned) return "it accepted its earlier reasoning, and used the tool's result"
    return `it used the tool's result, and ${acceptsEffort ? 'sent no reasoning' : 'does not accept the effort option'}`
  })
  const call = calls().find(({ error }) => error === undefined)
  if (!call) return { tool_call: { ok: false, detail: `it made no valid call: ${second_round.detail}` } }
  return {
    tool_call: { ok: true, detail: `it called locker.code with ${clip(JSON.stringify(call.input), 80)}` },
    second_round,
  }
}

/** The envelope holds only if each call uses no more than was reserved for it. */
function checkUsage(records: JournalRecord[]): Finding {
  const calls = records.flatMap((record) => {
    if (record.type !== 'step' || record.kind !== 'model' || record.error !== undefined) return []
    const start = records.findLast(({ type, id }) => type === 'start' && id === record.id)
    return start?.type === 'start' && start.reserved ? { ...record, reserved: start.reserved } : []
  })
  if (calls.some((call) => 'estimated' in call))
    return { ok: false, detail: 'it reports no token counts, so spend is estimated' }

  const shares = calls.map(({ spend, reserved }) => Math.ceil((100 * spend.input_tokens) / reserved.input_tokens))
  const input = `input was ${Math.min(...shares)}% to ${Math.max(...shares)}% of the estimate`
  const keptToCap = calls.every(({ spend, reserved }) => spend.output_tokens <= reserved.output_tokens)
  return {
    ok: keptToCap && Math.max(...shares) <= 100,
    detail: `${input}, and output ${keptToCap ? 'stayed within' : 'exceeded'} its cap`,
  }
}

/** A reply that is too large for its record has no parts there. */
function repliesIn(records: JournalRecord[]): Partial<AgentReply>[] {
  return records.flatMap(({ kind, output }) => (kind === 'model' && isObject(output) ? [output] : []))
}

function quoted(text: string): string {
  return JSON.stringify(clip(text.trim(), 60))
}
