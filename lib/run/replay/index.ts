export { decide, TypedAnswer, validAnswer, type Decisions } from './decisions.js'
export { ReplayMismatch } from './mismatch.js'
export { Replay } from './order.js'
export { isBinding, StepIdAllocator, type Slot } from './step-id-allocator.js'
