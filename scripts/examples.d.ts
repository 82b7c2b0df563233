// What the examples in the docs take for granted: the reader's own values and services.
import type * as stepbook from 'stepbook'

declare global {
  type Model = stepbook.Model

  const apiKey: string, job: string, prompt: string, task: string, ticket: string, url: string
  const urls: string[]
  const order: { id: string }
  const input: { ticket: string }
  const envelope: stepbook.Envelope
  const model: stepbook.ModelConfig
  const tools: stepbook.Tool[]

  const shop: { order(id: string, signal: AbortSignal): Promise<{ due: string }> }
  const payments: {
    charge(what: typeof order, key: string): Promise<{ receipt: string }>
    find(key: string): Promise<{ receipt: string } | undefined>
  }
  const cluster: {
    cancel(job: string): Promise<void>
    result(job: string, signal: AbortSignal): Promise<{ loss: number } | undefined>
  }

  function flow(given: typeof input): Promise<string>
  function get(url: string, signal: AbortSignal): Promise<string>
  function improve(state: { loss: number }): Promise<{ loss: number }>
  function lint(patch: string): Promise<{ pass: boolean; feedback: string }>
  function sendSms(text: string): Promise<string>
  function scan(url: string): Promise<{ pages: number; text: string }>
  function complete(
    request: Partial<stepbook.ModelRequest>,
  ): Promise<{ text: string; truncated: boolean; tokensIn: number; tokensOut: number }>
}
