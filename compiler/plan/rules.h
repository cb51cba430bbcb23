/* The rules of inference, one row each. Whoever includes this file defines RULE and APPROXIMATION first.
 *
 * The first rule that applies is used, and then they are all tried again. Fits save an approximation's
 * number (recipe.h), so it must never change or be used again. */
APPROXIMATION(rule_paths, 1)      /* paths times loadings; it accounts for every latent or for none */
APPROXIMATION(rule_collapsed, 14) /* mixed membership, with its Dirichlets and betas integrated out */
APPROXIMATION(rule_conjugate, 8)  /* latents in an exponential family, too many for quadrature */
APPROXIMATION(rule_groups, 12)    /* a few values for each group; it accounts for all that are left */
APPROXIMATION(rule_sites, 2)      /* Gaussians under other likelihoods, and quadrature; likewise */
RULE(rule_kalman)                 /* rule_gaussian, where its time is linear in the inputs */
APPROXIMATION(rule_inducing, 3)   /* functions too large to be exact */
RULE(rule_group_rows)             /* long-form rows that share a discrete unknown */
RULE(rule_gaps)                   /* missing coordinates under a discrete unknown */
APPROXIMATION(rule_switches,
              10)   /* rule_responsibilities, before a Gaussian chain ties its switches together */
RULE(rule_gaussian) /* exact elimination */
APPROXIMATION(rule_responsibilities, 4) /* discrete latents that pick among Gaussians */
RULE(rule_enumerate)                    /* independent discrete latents */
RULE(rule_coupled_chains)               /* Markov chains that use each other, as one */
RULE(rule_hmm)                          /* Markov chains */
RULE(rule_assign)                       /* discrete params, maximised out */
RULE(rule_reassign)                     /* discrete params, in turn with the rest */
RULE(rule_subset)                       /* any other discrete param */
RULE(rule_nuts)                         /* in a plan for NUTS, all that is left */
APPROXIMATION(rule_pairs, 5)            /* discrete latents that meet in pairs */
APPROXIMATION(rule_expect, 6)           /* factorised posteriors in closed form */
APPROXIMATION(rule_tangent, 9)          /* heavy tails, as normals with a weight for each cell */
APPROXIMATION(rule_expect_some, 6)      /* rule_expect, where it leaves latents to be sampled */
APPROXIMATION(rule_lattice, 11)         /* a number for each row, as the input of a sampled function */
APPROXIMATION(rule_sampled, 7)          /* any other latent */
