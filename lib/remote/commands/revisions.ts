// Converts the options of a remote resume to the revisions that are sent to the host, and back again there.
import { z } from 'zod'
import { loadEnvelope, type Envelope } from '../../envelope.js'
import { Refusal } from '../../errors.js'
import { resolveScriptPath, mapScriptPath } from '../../providers/index.js'
import { defaultModel, TypedAnswer, type Decisions, type Settings } from '../../run/index.js'
import type { Revisions } from '../host/index.js'

/** As for a local resume. Answers must be JSON, and a model is given by its name. */
export interface RevisionOptions extends Decisions {
  /** Another envelope. If it differs from the run's, `override` must say why. */
  envelope?: Envelope | string
  override?: string
  model?: string
  baseUrl?: string
}

/** `onHost` maps a local file's path to its path on the host. */
export async function revisionsOf(
  given: RevisionOptions,
  now: Settings,
  onHost: (file: string) => string,
): Promise<Revisions> {
  const { answers = {}, retry, keep, override, baseUrl } = given
  const loaded = given.envelope === undefined ? undefined : await loadEnvelope(given.envelope)
  const ofEnvelope = loaded && loaded.envelope.model !== now.envelope.model ? defaultModel(loaded) : undefined
  const model = given.model === undefined ? ofEnvelope : resolveScriptPath(given.model, process.cwd())
  return {
    answers: Object.fromEntries(Object.entries(answers).map(([step, answer]) => [step, sendable(step, answer)])),
    retry,
    keep,
    envelope: loaded?.envelope,
    override,
    model: model && mapScriptPath(model, onHost),
    baseUrl,
  }
}

export function optionsOf({ answers, ...rest }: Revisions): RevisionOptions {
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
