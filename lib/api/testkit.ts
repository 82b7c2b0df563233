import '../installation.js'

export {
  assertReplays,
  assertResumable,
  scriptedModel,
  testFlow,
  type ScriptedTurn,
  type TestOptions,
  type TestResult,
} from '../testkit/index.js'
