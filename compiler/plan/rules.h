/* The rules of inference, one row each. Whoever includes this file defines RULE first.
 *
 * The first rule that applies is used, and then they are all tried again. */
RULE(rule_paths)            /* paths times loadings; it accounts for every latent or for none */
RULE(rule_sites)            /* Gaussians under other likelihoods, and quadrature; likewise */
RULE(rule_kalman)           /* functions with a finite state */
RULE(rule_inducing)         /* functions too large to be exact */
RULE(rule_group_rows)       /* long-form rows that share a discrete unknown */
RULE(rule_gaps)             /* missing coordinates under a discrete unknown */
RULE(rule_gaussian)         /* exact elimination */
RULE(rule_responsibilities) /* discrete latents that pick among Gaussians */
RULE(rule_enumerate)        /* independent discrete latents */
RULE(rule_coupled_chains)   /* Markov chains that use each other, as one */
RULE(rule_hmm)              /* Markov chains */
RULE(rule_assign)           /* discrete params, maximised out */
RULE(rule_reassign)         /* discrete params, in turn with the rest */
RULE(rule_subset)           /* any other discrete param */
RULE(rule_pairs)            /* discrete latents that meet in pairs */
RULE(rule_expect)           /* factorised posteriors in closed form */
RULE(rule_sampled)          /* any other latent */
