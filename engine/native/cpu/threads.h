// Worker threads that the process keeps. The GIL lets in one caller at a time.
#pragma once

namespace tapelaws::cpu {

// Calls `task(context, part)` for each part below `parts`, at once where threads can be had.
void run_parts(int parts, void (*task)(const void* context, int part), const void* context);

template <class Task>
void run_parts(int parts, const Task& task) {
  run_parts(parts, [](const void* context, int part) { (*static_cast<const Task*>(context))(part); }, &task);
}

}  // namespace tapelaws::cpu
