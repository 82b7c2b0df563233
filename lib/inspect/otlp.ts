import { codeOf } from '../errors.js'
import { describeRun, describeStep, exportRequest, ROOT, type LoadedRun, type Span } from '../run/index.js'
import { treeOf, type StepNode } from './tree.js'

/** A run as it stands, as an OTLP/JSON trace with one span for each step. It holds no prompts, inputs or outputs. */
export function toOtlp(run: LoadedRun): object {
  const { header, records, history, settings, status } = run
  const lastAt = records.at(-1)?.at ?? header.at

  const spansOf = (node: StepNode, parent: string): Span[] => {
    const { id, started_at, error, children } = node
    const result = history.get(id)?.result
    const failure = error === undefined ? undefined : { code: codeOf(run.read(result?.error)) }
    const subject = describeStep({ ...node, model: result?.model, failure })
    return [
      { ...subject, key: id, parent, from: Date.parse(started_at), to: Date.parse(result?.at ?? lastAt), error },
      ...children.flatMap((child) => spansOf(child, id)),
    ]
  }

  const root: Span = {
    ...describeRun({ id: header.id, flow: settings.flow, status, usd: history.spend.usd }),
    key: ROOT,
    // A fork's header is newer than the records that it copied.
    from: Math.min(Date.parse(header.at), Date.parse(records[1]?.at ?? header.at)),
    to: Date.parse(lastAt),
    error: status === 'failed' || status === 'aborted' ? history.end?.reason : undefined,
  }
  return exportRequest(header, [root, ...treeOf(run).flatMap((node) => spansOf(node, ROOT))])
}
