import { createParser } from 'eventsource-parser'
import { StepbookError } from '../../errors.js'
import type { ApiError, RunEvent } from '../api-types.js'

type Query = Record<string, string | undefined>

export function runPath(id: string, route = ''): string {
  return `/api/runs/${encodeURIComponent(id)}${route}`
}

export async function get<Answer>(path: string, query: Query = {}): Promise<Answer> {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]))
  return (await request(`${path}?${new URLSearchParams(given)}`)).json() as Promise<Answer>
}

export async function post(path: string, body: object = {}): Promise<{ id: string }> {
  return (await request(path, { method: 'POST', body: JSON.stringify(body) })).json() as Promise<{ id: string }>
}

/** Reads a stream of events to its end. EventSource can neither send a header nor report why a request was rejected. */
export async function listen(path: string, onEvent: (event: RunEvent) => void, signal: AbortSignal): Promise<void> {
  const { body } = await request(path, { signal })
  const parser = createParser({
    onEvent: ({ event, data }) => onEvent({ event, data: JSON.parse(data) as unknown } as RunEvent),
  })
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader()
  for (let piece; (piece = await reader?.read().catch(unreachable)) && !piece.done;) parser.feed(piece.value)
}

async function request(path: string, options: RequestInit = {}): Promise<Response> {
  const token = new URLSearchParams(location.search).get('token')
  const headers = { Authorization: `Bearer ${token}`, 'Content-Type': 'application/json' }
  const response = await fetch(path, { ...options, headers }).catch(unreachable)
  if (response.ok) return response
  const { error } = (await response.json()) as { error: ApiError }
  throw new StepbookError(error.code, error.message)
}

function unreachable(): never {
  const advice = 'Runs continue without it. Start "stepbook serve" again, and open the address that it prints.'
  throw new StepbookError('unreachable', `the server cannot be reached. ${advice}`)
}
