/* Keeps the threads of an OpenMP team off each other's processors.
 *
 * The kernel often wakes a thread on the processor of the one that woke it. Two threads that spin
 * while they wait for each other then lose milliseconds at every step. */
#ifndef GRAPHKILN_IR_RUNTIME_TEAM_H
#define GRAPHKILN_IR_RUNTIME_TEAM_H

/* Call it on the team's first thread before each parallel region. It does nothing unless the team
 * has one thread for every processor that the caller may use. The other threads are then bound to
 * one each. The caller stays free to move, but is sent back to the processor left for it. */
void team_spread(int threads);

#endif
