;;; tacit-mode.el --- Major mode for Tacit models  -*- lexical-binding: t; -*-

;; Version: 0.1.0
;; Package-Requires: ((emacs "27.1"))
;; Keywords: languages

;;; Commentary:

;; Highlights and indents Tacit models.  Eglot, once started, runs `tacit lsp'.

;;; Code:

(defvar eglot-server-programs)

(defconst tacit-indent 4
  "The columns of one level, as `tacit fmt' has it.")

(defvar tacit-mode-syntax-table
  (let ((table (make-syntax-table)))
    (modify-syntax-entry ?# "<" table)
    (modify-syntax-entry ?\n ">" table)
    (dolist (sign (string-to-list "+-*/%<>=\\"))
      (modify-syntax-entry sign "." table))
    table)
  "The syntax table of `tacit-mode'.")

(defconst tacit-font-lock-keywords
  (let ((start "\\(?:^\\|{\\)\\s-*")
        (name "\\s-+\\(\\(?:\\sw\\|\\s_\\)+\\)"))
    `((,(regexp-opt '("if" "then" "else" "and" "or" "not" "for" "in" "where") 'symbols)
       . font-lock-keyword-face)
      (,(concat start (regexp-opt '("import" "return") 'symbols)) 1 font-lock-keyword-face)
      (,(concat start (regexp-opt '("fn" "kernel" "net" "dist") t) name)
       (1 font-lock-keyword-face) (2 font-lock-function-name-face))
      (,(concat start
                (regexp-opt '("dim" "const" "option" "data" "param" "latent" "guide" "let"
                              "output" "observe" "factor" "contrast" "infer")
                            t)
                name)
       (1 font-lock-keyword-face) (2 font-lock-variable-name-face))
      ("^\\s-*infer\\s-.*?\\_<\\(by\\)\\_>" 1 font-lock-keyword-face)
      (,(concat ":\\s-+"
                (regexp-opt '("real" "positive" "probability" "interval" "count" "binary"
                              "simplex" "ordered" "covariance" "correlation")
                            'symbols))
       1 font-lock-type-face)))
  "What `tacit-mode' highlights.")

(defun tacit--continues-p ()
  "Return non-nil if the line at point belongs to the statement above it."
  (or (looking-at-p "\\(?:then\\|else\\|where\\)\\_>")
      (save-excursion
        (forward-comment (- (point)))
        (looking-back "[-+*/%^<>=~,]\\|\\_<\\(?:then\\|else\\|and\\|or\\|not\\)"
                      (line-beginning-position)))))

(defun tacit--indentation ()
  "Return the column that `tacit fmt' gives the current line."
  (save-excursion
    (back-to-indentation)
    (let* ((opener (nth 1 (syntax-ppss)))
           (base (if opener
                     (save-excursion (goto-char opener) (+ (current-indentation) tacit-indent))
                   0)))
      (cond ((looking-at-p "[])}]") (max 0 (- base tacit-indent)))
            ((and opener (/= (char-after opener) ?{)) base)
            ((tacit--continues-p) (+ base tacit-indent))
            (t base)))))

(defun tacit-indent-line ()
  "Indent the current line."
  (if (<= (current-column) (current-indentation))
      (indent-line-to (tacit--indentation))
    (save-excursion (indent-line-to (tacit--indentation)))))

;;;###autoload
(define-derived-mode tacit-mode prog-mode "Tacit"
  "Major mode for Tacit models."
  (setq-local comment-start "# "
              comment-start-skip "#+\\s-*"
              font-lock-defaults '(tacit-font-lock-keywords)
              indent-line-function #'tacit-indent-line
              indent-tabs-mode nil))

;;;###autoload
(add-to-list 'auto-mode-alist '("\\.tacit\\'" . tacit-mode))

(with-eval-after-load 'eglot
  (add-to-list 'eglot-server-programs '(tacit-mode "tacit" "lsp")))

(provide 'tacit-mode)

;;; tacit-mode.el ends here
