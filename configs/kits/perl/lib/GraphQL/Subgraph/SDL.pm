package GraphQL::Subgraph::SDL;

use v5.36;

use Carp       qw(croak);
use List::Util qw(any max);

# Federation's directives, each with the minor version of Federation 2 that is linked for it.
my %MINOR = (
    (map { $_ => 3 } qw(key external requires provides shareable extends inaccessible tag override)),
    composeDirective => 3,
    interfaceObject  => 3,
    authenticated    => 5,
    requiresScopes   => 5,
    policy           => 6,
    context          => 8,
    fromContext      => 8,
    cost             => 9,
    listSize         => 9,
    cacheTag         => 12,
);
my $OVERRIDE_LABEL_MINOR = 7;

my $STRING  = qr{ """ .*? (?<!\\) """ | " (?: [^"\\\n]++ | \\. )*+ " }xs;
my $IGNORED = qr{ [\s,\x{FEFF}]+ | \# [^\r\n]* }x;
my $TOKEN   = qr{ $STRING | \@? [_A-Za-z] \w* | -? \d [\w.+-]* | [!&():=\[\]{|}] }xa;
my %CLOSER  = ('(' => ')', '{' => '}');
my %KINDS   = map { $_ => 1 } qw(schema scalar type interface union enum input directive);

sub new ($class, $text) {
    my $self   = bless { text => $text =~ s/\A\x{FEFF}//xr, types => {}, applied => [], defined => {} }, $class;
    my $tokens = _tokenize($self->{text});
    $self->_read_definition($tokens) while @{$tokens};
    return $self;
}

sub _tokenize ($text) {
    my @tokens;
    while ($text =~ /\G (?: $IGNORED | ($TOKEN) )/gcx) {
        push @tokens, $1 if defined $1;
    }
    my $end = pos($text) // 0;
    return \@tokens if $end == length $text;
    my $line = 1 + substr($text, 0, $end) =~ tr/\n//;
    croak "Line $line of the SDL has an unexpected " . substr $text, $end, 1;
}

sub _take ($tokens, $wanted) {
    return @{$tokens} && $tokens->[0] eq $wanted && shift @{$tokens};
}

sub _take_name ($tokens) {
    my $name = shift @{$tokens} // 'its end';
    return $name =~ /\A \@? \w+ \z/x ? $name : croak "The SDL has $name in place of a name";
}

sub _take_names ($tokens, $separator) {
    _take($tokens, $separator);
    my @names = _take_name($tokens);
    push @names, _take_name($tokens) while _take($tokens, $separator);
    return @names;
}

# Gives what is between a pair of brackets, if one comes next.
sub _take_group ($tokens, $opener) {
    _take($tokens, $opener) or return;
    my ($depth, @group) = (1);
    while (defined(my $token = shift @{$tokens})) {
        $depth += ($token eq $opener) - ($token eq $CLOSER{$opener});
        return @group if !$depth;
        push @group, $token;
    }
    croak "The SDL lacks a $CLOSER{$opener}";
}

sub _take_directives ($self, $tokens) {
    my @directives;
    while (@{$tokens} && $tokens->[0] =~ /\A\@/x) {
        push @directives, { name => substr(shift @{$tokens}, 1), arguments => join q{ }, _take_group($tokens, '(') };
    }
    push @{ $self->{applied} }, @directives;
    return @directives;
}

sub _read_definition ($self, $tokens) {
    my $description = $tokens->[0] =~ /\A"/x ? shift @{$tokens} : undef;
    _take($tokens, 'extend');
    my $kind = _take_name($tokens);
    croak "The SDL has $kind in place of a definition" if !$KINDS{$kind};
    my $name = $kind eq 'schema' ? q{} : _take_name($tokens);
    if ($kind eq 'directive') {
        $self->{defined}{ substr $name, 1 } = 1;
        _take_group($tokens, '(');
        _take($tokens, $_) for qw(repeatable on);
        return _take_names($tokens, '|');
    }

    my $type = $self->{types}{$name} //= { kind => $kind, map { $_ => [] } qw(interfaces directives members body) };
    $type->{description} //= $description;
    push @{ $type->{interfaces} }, _take_names($tokens, '&') if _take($tokens, 'implements');
    push @{ $type->{directives} }, $self->_take_directives($tokens);
    push @{ $type->{members} },    _take_names($tokens, '|') if _take($tokens, '=');
    my @body = _take_group($tokens, '{');
    while (@body) {
        my @kept = grep { $_->{name} eq 'deprecated' } $self->_take_directives(\@body);
        push @{ $type->{body} }, map { '@deprecated' . ($_->{arguments} && "($_->{arguments})") } @kept;
        push @{ $type->{body} }, shift @body // ();
    }
    return;
}

sub _federation_link ($self) {
    my $url = qr{"https://specs[.]apollo[.]dev/federation/}x;
    return (grep { $_->{name} eq 'link' && $_->{arguments} =~ $url } @{ $self->{applied} })[0];
}

sub published ($self) {
    return $self->{text} if $self->_federation_link;
    my @used    = grep { $MINOR{ $_->{name} } && !$self->{defined}{ $_->{name} } } @{ $self->{applied} };
    my %imports = map  { (qq{"\@$_->{name}"} => $MINOR{ $_->{name} }) } @used;
    my $labels  = any { $_->{name} eq 'override' && $_->{arguments} =~ /\b label [ ] :/x } @used;
    my $minor   = max($MINOR{key}, values %imports, $labels ? $OVERRIDE_LABEL_MINOR : ());
    my $imports = join ', ', sort keys %imports;

    # At the end, so that the composer's line numbers are those of the user's file.
    return qq{$self->{text}\nextend schema \@link(url: "https://specs.apollo.dev/federation/v2.$minor", import: [$imports])\n};
}

sub keyed ($self) {
    my $link = $self->_federation_link // { arguments => q{} };
    my ($import) = grep { /"\@key"/x } $link->{arguments} =~ /\{ (.*?) \}/gx;
    my ($key)    = ($import // q{}) =~ /\b as [ ] : [ ] "\@ (\w+) "/x;
    $key //= 'key';
    my $is_key = sub ($directive) {
        return $directive->{name} =~ /\A (?: $key | \w+__key ) \z/x && $directive->{arguments} !~ /resolvable [ ] : [ ] false/x;
    };
    return grep { any { $is_key->($_) } @{ $self->{types}{$_}{directives} } } $self->names(qw(type interface));
}

sub names ($self, @kinds) {
    my %wanted = map { $_ => 1 } @kinds;
    return grep { $wanted{ $self->{types}{$_}{kind} } } sort keys %{ $self->{types} };
}

sub object_types ($self, $name) {
    return grep { $_ eq $name || any { $_ eq $name } @{ $self->{types}{$_}{interfaces} } } $self->names('type');
}

sub query_name ($self) {
    my $schema = $self->{types}{q{}} // { body => [] };
    return "@{ $schema->{body} }" =~ /\b query [ ] : [ ] (\w+)/x ? $1 : 'Query';
}

sub executable ($self) {
    return join "\n", map { _print($_, $self->{types}{$_}) } sort keys %{ $self->{types} };
}

sub _print ($name, $type) {
    my ($kind, $interfaces, $members, $body) = @{$type}{qw(kind interfaces members body)};
    return @{$body} ? "schema { @{$body} }" : () if $kind eq 'schema';
    return join q{ }, $type->{description} // (), $kind, $name,
        @{$interfaces} && $kind eq 'type' ? ('implements', join ' & ', @{$interfaces}) : (),
        @{$members} ? ('=', join ' | ', @{$members}) : (),
        @{$body} ? ('{', _spaced(@{$body}), '}') : ();
}

# graphql-perl allows no space within a type such as [Int!]!.
sub _spaced (@tokens) {
    my $text = q{};
    $text .= /\A [!\]]/x || substr($text, -1) eq '[' ? $_ : " $_" for @tokens;
    return $text;
}

1;

__END__

=head1 NAME

GraphQL::Subgraph::SDL - a subgraph's schema, for the composer and for the engine

=head1 DESCRIPTION

Internal to L<GraphQL::Subgraph>. Neither engine reads all that Federation's SDL may hold, so the text has two forms.

=over

=item published

The text as it was written, with a C<@link> to Federation if it has none.

=item executable

The types with their extensions merged, and with no directive but C<@deprecated>.

=item keyed

The names of the types and interfaces that have a resolvable key.

=item names(@kinds), object_types($name), query_name

The names of the definitions of these kinds, of the object types that are or implement C<$name>, and of the query type.

=back

=cut
