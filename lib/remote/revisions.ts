// What a person decides for a run that goes on elsewhere, on its way from the caller's options to the runner's.
import { z } from 'zod'
import { loadEnvelope, type Envelope } from '../envelope.js'
import { Refusal } from '../errors.js'
import { anchorModel, mapScriptPath } from '../providers/index.js'
import { defaultModel, TypedAnswer, type Decisions, type Settings } from '../run/index.js'
import type { Revisions } from './box/protocol.js'

/** As for a local resume. Answers must be JSON, and a model is given by its name. */
export interface Revising extends Decisions {
  /** Another envelope. If it differs from the run's, `override` must say why. */
  envelope?: Envelope | string
  override?: string
  model?: string
  baseUrl?: string
}

/** `onBox` gives the path that a file of this machine has there. */
export async function revisionsOf(given: Revising, now: Settings, onBox: (file: string) => string): Promise<Revisions> {
  const { answers = {}, retry, keep, override, baseUrl } = given
  const loaded = given.envelope === undefined ? undefined : await loadEnvelope(given.envelope)
  const ofEnvelope = loaded && loaded.envelope.model !== now.envelope.model ? defaultModel(loaded) : undefined
  const model = given.model === undefined ? ofEnvelope : anchorModel(given.model, process.cwd())
  return {
    answers: Object.fromEntries(Object.entries(answers).map(([step, answer]) => [step, sendable(step, answer)])),
    retry,
    keep,
    envelope: loaded?.envelope,
    override,
    model: model && mapScriptPath(model, onBox),
    baseUrl,
  }
}

export function optionsOf({ answers, ...rest }: Revisions): Revising {
  const given = Object.entries(answers).map(
    ([step, answer]) => [step, 'typed' in answer ? new TypedAnswer(answer.typed) : answer.value] as const,
  )
  return { ...rest, answers: Object.fromEntries(given) }
}

function sendable(step: string, answer: unknown): Revisions['answers'][string] {
  if (answer instanceof TypedAnswer) return { typed: answer.text }
  if (z.json().safeParse(answer).success) return { value: answer }
  throw new Refusal('bad_answer', `the answer to ${step} cannot be sent to another machine. Give plain JSON.`)
}
