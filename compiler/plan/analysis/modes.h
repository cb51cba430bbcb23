/* Kernels that a finite state carries: over one input, sums of modes
 *
 *     (polynomial(t) cos(frequency t) + polynomial(t) sin(frequency t)) exp(rate t),    t = |a - b|,
 *
 * and white noise. That takes in the Matérn family, cosines, constants, and their sums and products, whatever
 * their wording. A mode's state is its functions t^k cos and t^k sin, times the exponential. */
#ifndef TACIT_PLAN_MODES_H
#define TACIT_PLAN_MODES_H

#include "compiler/check/model.h"
#include "runtime/linalg/filter.h"
#include "runtime/linalg/smoother.h"

typedef struct {
    int powers;
    Node *coefficient[2][MOST_POWERS]; /* of the cosine's and the sine's polynomial */
    Node *rate, *frequency;            /* the frequency may be the constant 0 */
    bool white;
} Mode;

typedef LIST(Mode) Modes;

/* The modes of a function's kernel at one call of it. */
bool modes_of(Graph *graph, Node *kernel, const Node *call, Modes *modes);

static inline int mode_states(const Mode *mode) { return mode->powers * (ir_is(mode->frequency, 0) ? 1 : 2); }

/* With these, the mode at a distance t is left' T(t) right, and T(s + t) = T(s) T(t). */
static inline Node *mode_left(const Mode *mode, int state) {
    return mode->coefficient[state / mode->powers][state % mode->powers];
}
static inline bool mode_right(int state) { return state == 0; }
static inline bool mode_links(const Mode *mode, int row, int column) {
    return row % mode->powers >= column % mode->powers;
}
Node *mode_transition(Graph *graph, const Mode *mode, int row, int column, Node *distance);

#endif
